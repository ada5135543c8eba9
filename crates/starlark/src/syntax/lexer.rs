use davit_yaml::Text;
use num_bigint::BigInt;

use super::Source;
use super::ast::Operator;
use crate::{Quoted, Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Name(Text),
    Int(i64),
    BigInt(BigInt),
    Float(f64),
    String(Text),
    Keyword(Keyword),
    Operator(Operator),
    /// An operator followed by `=`.
    Update(Operator),
    /// One of `( ) [ ] { } , : ; . =`.
    Mark(u8),
    StarStar,
    Hook(u32, u8),
    Newline,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keyword {
    Break,
    Continue,
    Def,
    Elif,
    Else,
    For,
    If,
    Lambda,
    Load,
    Return,
    While,
}

impl Token {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Name(_) => "identifier".into(),
            Self::Int(_) | Self::BigInt(_) | Self::Float(_) => "number".into(),
            Self::String(_) => "string literal".into(),
            Self::Keyword(keyword) => format!("{keyword:?}").to_lowercase(),
            Self::Operator(operator) => format!("'{}'", operator.symbol()),
            Self::Update(operator) => format!("'{}='", operator.symbol()),
            Self::Mark(mark) => format!("'{}'", char::from(*mark)),
            Self::StarStar => "'**'".into(),
            Self::Hook(..) => "template content".into(),
            Self::Newline => "newline".into(),
            Self::End => "end of file".into(),
        }
    }
}

pub(super) struct Lexer<'a> {
    source: &'a Source,
    pub(super) text: &'a [u8],
    pub(super) at: usize,
    /// Line breaks passed.
    pub(super) breaks: usize,
    /// Brackets open, inside which a line break means nothing.
    brackets: usize,
    next_hook: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        Self { source, text: &source.text, at: 0, breaks: 0, brackets: 0, next_hook: 0 }
    }

    fn line(&self) -> u32 {
        self.source.lines.get(self.breaks).or(self.source.lines.last()).copied().unwrap_or(1)
    }

    /// The next token and its line in the file.
    pub(super) fn next(&mut self) -> Result<(Token, u32)> {
        loop {
            match self.text[self.at..] {
                [b' ' | b'\t' | b'\r', ..] => self.at += 1,
                [b'#', ..] => self.at += memchr::memchr(b'\n', &self.text[self.at..]).unwrap_or(1),
                [b'\\', b'\n', ..] => (self.at, self.breaks) = (self.at + 2, self.breaks + 1),
                [b'\n', ..] if self.brackets > 0 => (self.at, self.breaks) = (self.at + 1, self.breaks + 1),
                _ => break,
            }
        }
        let line = self.line();
        self.token().map(|token| (token, line)).map_err(|error| error.at(line))
    }

    fn token(&mut self) -> Result<Token> {
        use Operator::*;
        let (length, token) = match self.text[self.at..] {
            [] => (0, Token::End),
            [b'\n', ..] => {
                self.breaks += 1;
                (1, Token::Newline)
            }
            [b'"' | b'\'', ..] | [b'r', b'"' | b'\'', ..] => return self.string().map(Token::String),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => return self.number(),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => return self.word(),
            [b'$', ..] => (1, self.hook()?),
            [b'*', b'*', ..] => (2, Token::StarStar),
            [b'=', b'=', ..] => (2, Token::Operator(Equal)),
            [b'!', b'=', ..] => (2, Token::Operator(NotEqual)),
            [b'<', b'=', ..] => (2, Token::Operator(LessEqual)),
            [b'>', b'=', ..] => (2, Token::Operator(GreaterEqual)),
            [b'<', b'<', ..] => self.operator(2, ShiftLeft),
            [b'>', b'>', ..] => self.operator(2, ShiftRight),
            [b'/', b'/', ..] => self.operator(2, FloorDivide),
            [b'<', ..] => (1, Token::Operator(Less)),
            [b'>', ..] => (1, Token::Operator(Greater)),
            [b'~', ..] => (1, Token::Operator(Invert)),
            [b'+', ..] => self.operator(1, Add),
            [b'-', ..] => self.operator(1, Subtract),
            [b'*', ..] => self.operator(1, Multiply),
            [b'/', ..] => self.operator(1, Divide),
            [b'%', ..] => self.operator(1, Remainder),
            [b'&', ..] => self.operator(1, BitAnd),
            [b'|', ..] => self.operator(1, BitOr),
            [b'^', ..] => self.operator(1, BitXor),
            [mark @ (b'(' | b'[' | b'{'), ..] => {
                self.brackets += 1;
                (1, Token::Mark(mark))
            }
            [mark @ (b')' | b']' | b'}'), ..] => {
                self.brackets = self.brackets.saturating_sub(1);
                (1, Token::Mark(mark))
            }
            [mark @ (b',' | b':' | b';' | b'.' | b'='), ..] => (1, Token::Mark(mark)),
            [other, ..] => bail!("unexpected input character {}", Quoted(format_args!("{:?}", char::from(other)))),
        };
        self.at += length;
        Ok(token)
    }

    fn operator(&self, length: usize, operator: Operator) -> (usize, Token) {
        match self.text.get(self.at + length) {
            Some(b'=') => (length + 1, Token::Update(operator)),
            _ => (length, Token::Operator(operator)),
        }
    }

    fn hook(&mut self) -> Result<Token> {
        // Hooks inside a multi-line string are passed over.
        let hooks = &self.source.hooks;
        self.next_hook += hooks[self.next_hook..].iter().take_while(|hook| hook.offset < self.at).count();
        match hooks.get(self.next_hook) {
            Some(hook) if hook.offset == self.at => Ok(Token::Hook(hook.id, hook.group)),
            _ => bail!("unexpected input character '$'"),
        }
    }

    fn word(&mut self) -> Result<Token> {
        let rest = &self.text[self.at..];
        let length =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..)).count();
        let word = &rest[..length];
        self.at += length;
        let is_name = |word: &str| word.chars().all(|c| c.is_alphanumeric() || c == '_');
        Ok(match word {
            b"and" => Token::Operator(Operator::And),
            b"or" => Token::Operator(Operator::Or),
            b"not" => Token::Operator(Operator::Not),
            b"in" => Token::Operator(Operator::In),
            b"break" => Token::Keyword(Keyword::Break),
            b"continue" => Token::Keyword(Keyword::Continue),
            b"def" => Token::Keyword(Keyword::Def),
            b"elif" => Token::Keyword(Keyword::Elif),
            b"else" => Token::Keyword(Keyword::Else),
            b"for" => Token::Keyword(Keyword::For),
            b"if" => Token::Keyword(Keyword::If),
            b"lambda" => Token::Keyword(Keyword::Lambda),
            b"load" => Token::Keyword(Keyword::Load),
            b"return" => Token::Keyword(Keyword::Return),
            b"while" => Token::Keyword(Keyword::While),
            b"pass" | b"as" | b"class" | b"del" | b"except" | b"finally" | b"from" | b"global" | b"import" | b"is"
            | b"nonlocal" | b"raise" | b"try" | b"with" | b"yield" => {
                bail!("use of reserved keyword '{}' is not allowed", Quoted(Text::new(word)))
            }
            _ if word.is_ascii() || std::str::from_utf8(word).is_ok_and(is_name) => Token::Name(Text::new(word)),
            _ => bail!("unexpected input character in {}", Quoted(Text::new(word))),
        })
    }
}
