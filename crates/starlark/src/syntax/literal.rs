//! Number and string literals.

use davit_yaml::Text;
use num_traits::ToPrimitive;

use super::lexer::{Lexer, Token};
use crate::value::parse_int;
use crate::{Result, bail};

impl Lexer<'_> {
    fn skip_while(&mut self, wanted: impl Fn(&u8) -> bool) {
        self.at += self.text[self.at..].iter().take_while(|byte| wanted(byte)).count();
    }

    pub(super) fn number(&mut self) -> Result<Token> {
        let radix = match self.text[self.at..] {
            [b'0', b'x' | b'X', ..] => 16,
            [b'0', b'o' | b'O', ..] => 8,
            [b'0', b'b' | b'B', ..] => 2,
            _ => 10,
        };
        self.at += if radix == 10 { 0 } else { 2 };
        let start = self.at;
        self.skip_while(|byte| char::from(*byte).is_digit(radix));
        let digits = &self.text[start..self.at];
        if radix == 10 && matches!(self.text.get(self.at), Some(b'.' | b'e' | b'E')) {
            return self.float(start);
        }
        if radix == 10 && digits.starts_with(b"0") && digits.iter().any(|digit| *digit != b'0') {
            bail!("obsolete form of octal literal; use the prefix 0o");
        }
        let Some(number) = parse_int(digits, radix) else { bail!("invalid integer literal") };
        Ok(number.to_i64().map_or(Token::BigInt(number), Token::Int))
    }

    fn float(&mut self, start: usize) -> Result<Token> {
        if self.text.get(self.at) == Some(&b'.') {
            self.at += 1;
            self.skip_while(u8::is_ascii_digit);
        }
        if let [b'e' | b'E', next, ..] = self.text[self.at..] {
            self.at += if matches!(next, b'+' | b'-') { 2 } else { 1 };
            self.skip_while(u8::is_ascii_digit);
        }
        match String::from_utf8_lossy(&self.text[start..self.at]).parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Token::Float(number)),
            _ => bail!("invalid float literal"),
        }
    }

    pub(super) fn string(&mut self) -> Result<Text> {
        let is_raw = self.text[self.at] == b'r';
        self.at += usize::from(is_raw);
        let quote = self.text[self.at];
        let triple = [quote; 3];
        let closing = if self.text[self.at..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
        self.at += closing.len();
        let mut text = Vec::new();
        loop {
            let rest = &self.text[self.at..];
            let run = memchr::memchr3(quote, b'\\', b'\n', rest).unwrap_or(rest.len());
            text.extend_from_slice(&rest[..run]);
            self.at += run;
            match rest[run..] {
                ref rest if rest.starts_with(closing) => {
                    self.at += closing.len();
                    return Ok(Text::new(&text));
                }
                [] | [b'\\'] => bail!("unexpected end of file in string"),
                [b'\n', ..] if closing.len() == 1 => bail!("unexpected newline in string"),
                [b'\\', next, ..] => {
                    self.breaks += usize::from(next == b'\n');
                    self.at += 2;
                    if is_raw { text.extend([b'\\', next]) } else { self.escape(next, &mut text)? }
                }
                [byte, ..] => {
                    self.breaks += usize::from(byte == b'\n');
                    self.at += 1;
                    text.push(byte);
                }
            }
        }
    }

    /// An escape that the dialect lacks, `\u` among them, stands for itself.
    fn escape(&mut self, code: u8, text: &mut Vec<u8>) -> Result<()> {
        match code {
            b'\n' => {}
            b'a' => text.push(7),
            b'b' => text.push(8),
            b't' => text.push(b'\t'),
            b'n' => text.push(b'\n'),
            b'v' => text.push(11),
            b'f' => text.push(12),
            b'r' => text.push(b'\r'),
            b'\\' | b'\'' | b'"' => text.push(code),
            b'x' | b'0'..=b'7' => {
                let (radix, start, most) = if code == b'x' { (16, self.at, 2) } else { (8, self.at - 1, 3) };
                let digits = self.text[start..].iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
                let (count, value) = digits.fold((0, 0), |(count, sum), digit| (count + 1, sum * radix + digit));
                self.at = start + count;
                match u8::try_from(value) {
                    Ok(byte) if radix == 8 || count == 2 => text.push(byte),
                    _ => bail!("invalid escape sequence"),
                }
            }
            _ => text.extend([b'\\', code]),
        }
        Ok(())
    }
}
