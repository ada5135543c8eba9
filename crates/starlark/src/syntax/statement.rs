//! Parsing statements, and the parser's own state.

use std::sync::Arc;

use davit_yaml::Text;

use super::Source;
use super::ast::{Expr, ExprKind, Function, Operator, Parameter, Statement, StatementKind};
use super::lexer::{Keyword, Lexer, Token};
use crate::{Error, Limit, Quoted, Result};

const MAX_PARAMETERS: usize = 255;

pub(super) struct Parser<'a> {
    lexer: Lexer<'a>,
    pub(super) token: Token,
    pub(super) line: u32,
    pub(super) depth: usize,
    max_depth: usize,
    /// The hook group of the function being read.
    collects: u8,
}

impl<'a> Parser<'a> {
    pub(super) fn new(source: &'a Source, max_depth: usize) -> Result<Self> {
        let mut lexer = Lexer::new(source);
        let (token, line) = lexer.next()?;
        Ok(Self { lexer, token, line, depth: 0, max_depth, collects: 0 })
    }

    pub(super) fn advance(&mut self) -> Result<Token> {
        let (token, line) = self.lexer.next()?;
        self.line = line;
        Ok(std::mem::replace(&mut self.token, token))
    }

    pub(super) fn accept(&mut self, token: Token) -> Result<bool> {
        let found = self.token == token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub(super) fn expect(&mut self, token: Token) -> Result<()> {
        if self.token != token {
            return Err(self.unexpected(&token.describe()));
        }
        self.advance().map(drop)
    }

    pub(super) fn fail(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(self.line)
    }

    pub(super) fn unexpected(&self, wanted: &str) -> Error {
        let error = self.fail(format!("got {}, want {wanted}", self.token.describe()));
        match (&self.token, wanted) {
            (Token::Newline, "':'") => error.with_hint("'if', 'for' and 'def' lines end with a colon"),
            (Token::Operator(Operator::BitAnd), _) => error.with_hint("use 'and' instead of '&&'"),
            (Token::Operator(Operator::BitOr), _) => error.with_hint("use 'or' instead of '||'"),
            (Token::Keyword(Keyword::If), "':'") => error.with_hint("use 'elif' instead of 'else if'"),
            _ => error,
        }
    }

    /// Goes one level deeper. The caller restores `depth`.
    pub(super) fn nest(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > self.max_depth {
            return Err(Error::past_limit(Limit::Depth, self.max_depth).at(self.line));
        }
        Ok(())
    }

    pub(super) fn name(&mut self) -> Result<Text> {
        let Token::Name(name) = self.token.clone() else { return Err(self.unexpected("identifier")) };
        self.advance().map(|_| name)
    }

    pub(super) fn file(mut self) -> Result<Function> {
        let body = self.statements()?;
        if self.token != Token::End {
            let word = if self.at_end_keyword() { "end".into() } else { self.token.describe() };
            return Err(self.fail(format!("unexpected {word}")).with_hint("no block is open here"));
        }
        Ok(Function { name: "<toplevel>".into(), body, ..Function::default() })
    }

    fn at_end_keyword(&self) -> bool {
        matches!(&self.token, Token::Name(name) if name.as_bytes() == b"end")
    }

    /// Reads up to `end`, `elif`, `else` or the end of the file.
    fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut body = Vec::new();
        loop {
            let line = self.line;
            let kind = match self.token {
                Token::End | Token::Keyword(Keyword::Elif | Keyword::Else) => return Ok(body),
                Token::Name(_) if self.at_end_keyword() => return Ok(body),
                Token::Newline => {
                    self.advance()?;
                    continue;
                }
                Token::Keyword(Keyword::Def) => self.definition()?,
                Token::Keyword(Keyword::If) => self.conditional()?,
                Token::Keyword(Keyword::For) => {
                    self.advance()?;
                    let target = self.loop_target()?;
                    StatementKind::For([target, self.expression_list()?].into(), self.closed_block(line)?)
                }
                Token::Keyword(Keyword::While) => {
                    self.advance()?;
                    StatementKind::While(self.test()?.into(), self.closed_block(line)?)
                }
                _ => {
                    self.simple_line(&mut body)?;
                    continue;
                }
            };
            body.push(Statement { kind, line });
        }
    }

    /// Reads a colon and a body. The flag is false for a body on the same line, which takes no `end`.
    fn block(&mut self) -> Result<(Vec<Statement>, bool)> {
        self.expect(Token::Mark(b':'))?;
        self.nest()?;
        let (mut body, is_open) = (Vec::new(), self.token == Token::Newline);
        if is_open {
            body = self.statements()?
        } else {
            self.simple_line(&mut body)?
        }
        self.depth -= 1;
        Ok((body, is_open))
    }

    fn close(&mut self, opened: u32) -> Result<()> {
        if !self.at_end_keyword() {
            let line = if self.token == Token::End { opened } else { self.line };
            let error = Error::new(format!("got {}, want end", self.token.describe())).at(line);
            return Err(error.with_hint("each 'if', 'for', 'while' and 'def' block closes with 'end'"));
        }
        self.advance()?;
        self.end_of_line()
    }

    fn end_of_line(&mut self) -> Result<()> {
        if self.token == Token::End { Ok(()) } else { self.expect(Token::Newline) }
    }

    fn closed_block(&mut self, opened: u32) -> Result<Vec<Statement>> {
        let (body, is_open) = self.block()?;
        if is_open {
            self.close(opened)?;
        }
        Ok(body)
    }

    fn conditional(&mut self) -> Result<StatementKind> {
        let (mut branches, opened) = (Vec::new(), self.line);
        loop {
            self.advance()?;
            let condition = self.test()?;
            let (body, is_open) = self.block()?;
            branches.push((condition, body));
            match self.token {
                _ if !is_open => {}
                Token::Keyword(Keyword::Elif) => continue,
                Token::Keyword(Keyword::Else) => {
                    self.advance()?;
                    return Ok(StatementKind::If(branches, self.closed_block(opened)?));
                }
                _ => self.close(opened)?,
            }
            return Ok(StatementKind::If(branches, Vec::new()));
        }
    }

    fn definition(&mut self) -> Result<StatementKind> {
        let line = self.line;
        self.advance()?;
        let name = self.name()?;
        self.expect(Token::Mark(b'('))?;
        let mut function = self.signature(name.clone(), b')')?;
        self.expect(Token::Mark(b')'))?;
        let outer = std::mem::take(&mut self.collects);
        function.body = self.closed_block(line)?;
        function.collects = std::mem::replace(&mut self.collects, outer);
        let parts = [ExprKind::Name(name), ExprKind::Function(Arc::new(function))];
        Ok(StatementKind::Assign(parts.map(|kind| Expr { kind, line }).into()))
    }

    /// Reads parameters up to `close`.
    pub(super) fn signature(&mut self, name: Text, close: u8) -> Result<Function> {
        let mut function = Function { name, ..Function::default() };
        let mut after_star = false;
        while self.token != Token::Mark(close) {
            if function.keywords.is_some() || function.parameters.len() >= MAX_PARAMETERS {
                return Err(self.fail("no further parameter is allowed here"));
            }
            if self.accept(Token::StarStar)? {
                function.keywords = Some(self.name()?);
            } else if !after_star && self.accept(Token::Operator(Operator::Multiply))? {
                after_star = true;
                function.rest = if let Token::Name(_) = self.token { Some(self.name()?) } else { None };
            } else {
                let name = self.name()?;
                let default = if self.accept(Token::Mark(b'='))? { Some(self.test()?) } else { None };
                if !after_star
                    && default.is_none()
                    && function.parameters.last().is_some_and(|last| last.default.is_some())
                {
                    return Err(self.fail("required parameter may not follow optional"));
                }
                function.positional += usize::from(!after_star);
                function.parameters.push(Parameter { name, default });
            }
            if !self.accept(Token::Mark(b','))? {
                break;
            }
        }
        Ok(function)
    }

    fn simple_line(&mut self, body: &mut Vec<Statement>) -> Result<()> {
        loop {
            let line = self.line;
            body.push(Statement { kind: self.simple()?, line });
            if !self.accept(Token::Mark(b';'))? || matches!(self.token, Token::Newline | Token::End) {
                return self.end_of_line();
            }
        }
    }

    fn simple(&mut self) -> Result<StatementKind> {
        match self.token {
            Token::Hook(id, group) => {
                self.advance()?;
                if self.collects == 0 {
                    self.collects = group;
                }
                let arguments = if self.accept(Token::Mark(b'('))? { self.arguments()? } else { Vec::new() };
                return Ok(StatementKind::Hook(id, arguments));
            }
            Token::Keyword(Keyword::Break) => return self.advance().map(|_| StatementKind::Break),
            Token::Keyword(Keyword::Continue) => return self.advance().map(|_| StatementKind::Continue),
            Token::Keyword(Keyword::Load) => return self.load(),
            Token::Keyword(Keyword::Return) => {
                self.advance()?;
                let is_bare = matches!(self.token, Token::Newline | Token::End | Token::Mark(b';'));
                return Ok(StatementKind::Return(if is_bare { None } else { Some(self.expression_list()?) }));
            }
            _ => {}
        }
        let left = self.expression_list()?;
        Ok(match self.token {
            Token::Mark(b'=') => {
                self.advance()?;
                StatementKind::Assign([left, self.expression_list()?].into())
            }
            Token::Update(operator) => {
                self.advance()?;
                StatementKind::Update(operator, [left, self.expression_list()?].into())
            }
            _ => StatementKind::Expr(left),
        })
    }

    fn string_literal(&mut self) -> Result<Text> {
        let Token::String(text) = self.token.clone() else { return Err(self.unexpected("string literal")) };
        self.advance().map(|_| text)
    }

    fn load(&mut self) -> Result<StatementKind> {
        self.advance()?;
        self.expect(Token::Mark(b'('))?;
        let (module, mut names) = (self.string_literal()?, Vec::new());
        while self.accept(Token::Mark(b','))? && self.token != Token::Mark(b')') {
            let (line, mut alias) = (self.line, None);
            if let Token::Name(_) = self.token {
                alias = Some(self.name()?);
                self.expect(Token::Mark(b'='))?;
            }
            let name = self.string_literal()?;
            if name.starts_with(b"_") {
                return Err(
                    self.fail(format!("load: names with leading underscores are not exported: {}", Quoted(name)))
                );
            }
            names.push((name.clone(), Expr { kind: ExprKind::Name(alias.unwrap_or(name)), line }));
        }
        if names.is_empty() {
            return Err(self.fail("load statement must import at least 1 symbol"));
        }
        self.expect(Token::Mark(b')'))?;
        Ok(StatementKind::Load(module, names))
    }
}
