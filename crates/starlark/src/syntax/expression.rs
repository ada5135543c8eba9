//! Parsing expressions.

use std::sync::Arc;

use super::ast::{Argument, ArgumentKind, Clause, Comprehension, Expr, ExprKind, Operator, Statement, StatementKind};
use super::lexer::{Keyword, Token};
use super::statement::Parser;
use crate::{Quoted, Result};

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const MAX_ARGUMENTS: usize = 510;

fn precedence(operator: Operator) -> u8 {
    use Operator::*;
    match operator {
        Invert => 0,
        Or => 1,
        And => 2,
        // After an operand, `not` starts `not in`.
        Not | Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | In | NotIn => COMPARISON,
        BitOr => 5,
        BitXor => 6,
        BitAnd => 7,
        ShiftLeft | ShiftRight => 8,
        Add | Subtract => 9,
        Multiply | Divide | FloorDivide | Remainder => 10,
    }
}

impl Parser<'_> {
    /// One expression, or several with commas as a tuple.
    pub(super) fn expression_list(&mut self) -> Result<Expr> {
        self.tuple_of(Self::test)
    }

    /// The variables of a loop, and the `in` after them.
    pub(super) fn loop_target(&mut self) -> Result<Expr> {
        let target = self.tuple_of(Self::operand)?;
        self.expect(Token::Operator(Operator::In)).map(|()| target)
    }

    fn tuple_of(&mut self, item: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first = item(self)?;
        if self.token != Token::Mark(b',') {
            return Ok(first);
        }
        let (line, mut items) = (first.line, vec![first]);
        while self.accept(Token::Mark(b','))? && !matches!(self.token, Token::Mark(b')' | b']')) {
            items.push(item(self)?);
        }
        Ok(Expr { kind: ExprKind::Tuple(items), line })
    }

    pub(super) fn test(&mut self) -> Result<Expr> {
        self.nest()?;
        let line = self.line;
        let mut value = if self.token == Token::Keyword(Keyword::Lambda) { self.lambda()? } else { self.binary(1)? };
        if self.accept(Token::Keyword(Keyword::If))? {
            let condition = self.binary(1)?;
            self.expect(Token::Keyword(Keyword::Else))?;
            value = Expr { kind: ExprKind::Conditional([condition, value, self.test()?].into()), line };
        }
        self.depth -= 1;
        Ok(value)
    }

    fn lambda(&mut self) -> Result<Expr> {
        let line = self.line;
        self.advance()?;
        let mut function = self.signature("lambda".into(), b':')?;
        self.expect(Token::Mark(b':'))?;
        function.body = vec![Statement { kind: StatementKind::Return(Some(self.test()?)), line }];
        Ok(Expr { kind: ExprKind::Function(Arc::new(function)), line })
    }

    /// Reads operators of at least this precedence.
    fn binary(&mut self, lowest: u8) -> Result<Expr> {
        let line = self.line;
        let first = if lowest <= NOT && self.accept(Token::Operator(Operator::Not))? {
            Expr { kind: ExprKind::Unary(Operator::Not, self.nested_binary(NOT)?.into()), line }
        } else {
            self.operand()?
        };
        let mut chain: Vec<(Operator, Expr)> = Vec::new();
        while let Token::Operator(mut operator) = self.token
            && precedence(operator) >= lowest
        {
            if let Some((previous, _)) = chain.last().filter(|(previous, _)| precedence(*previous) == COMPARISON)
                && precedence(operator) == COMPARISON
            {
                let (a, b) = (previous.symbol(), operator.symbol());
                return Err(self.fail(format!("{a} does not associate with {b} (use parens)")));
            }
            self.advance()?;
            if operator == Operator::Not {
                self.expect(Token::Operator(Operator::In))?;
                operator = Operator::NotIn;
            }
            chain.push((operator, self.nested_binary(precedence(operator) + 1)?));
        }
        chain.shrink_to_fit();
        Ok(if chain.is_empty() { first } else { Expr { kind: ExprKind::Binary(first.into(), chain), line } })
    }

    fn nested_binary(&mut self, lowest: u8) -> Result<Expr> {
        self.nest()?;
        let value = self.binary(lowest)?;
        self.depth -= 1;
        Ok(value)
    }

    /// An atom with its signs and suffixes.
    fn operand(&mut self) -> Result<Expr> {
        let (line, depth) = (self.line, self.depth);
        if let Token::Operator(sign @ (Operator::Add | Operator::Subtract | Operator::Invert)) = self.token {
            self.advance()?;
            return Ok(Expr { kind: ExprKind::Unary(sign, self.nested_binary(u8::MAX)?.into()), line });
        }
        let mut value = Expr { kind: self.atom()?, line };
        while let Token::Mark(mark @ (b'.' | b'[' | b'(')) = self.token {
            let line = self.line;
            self.nest()?;
            self.advance()?;
            let kind = match mark {
                b'.' => {
                    let name = self.name().map_err(|error| error.with_hint("write a reserved word as [\"word\"]"))?;
                    ExprKind::Attribute(value.into(), name)
                }
                b'[' => self.subscript(value)?,
                _ => ExprKind::Call(value.into(), self.arguments()?),
            };
            value = Expr { kind, line };
        }
        self.depth = depth;
        Ok(value)
    }

    fn subscript(&mut self, value: Expr) -> Result<ExprKind> {
        let start = if self.token == Token::Mark(b':') { self.slice_bound()? } else { self.expression_list()? };
        if self.accept(Token::Mark(b']'))? {
            return Ok(ExprKind::Index([value, start].into()));
        }
        self.expect(Token::Mark(b':'))?;
        let end = self.slice_bound()?;
        self.accept(Token::Mark(b':'))?;
        let step = self.slice_bound()?;
        self.expect(Token::Mark(b']'))?;
        Ok(ExprKind::Slice([value, start, end, step].into()))
    }

    fn slice_bound(&mut self) -> Result<Expr> {
        match self.token {
            Token::Mark(b':' | b']') => Ok(Expr { kind: ExprKind::None, line: self.line }),
            _ => self.test(),
        }
    }

    /// Reads arguments and the closing parenthesis.
    pub(super) fn arguments(&mut self) -> Result<Vec<Argument>> {
        let mut arguments: Vec<Argument> = Vec::new();
        while self.token != Token::Mark(b')') {
            let argument = self.argument()?;
            for earlier in &arguments {
                use ArgumentKind::*;
                match (&earlier.kind, &argument.kind) {
                    (Named(a), Named(b)) if a == b => {
                        return Err(self.fail(format!("keyword argument {} repeated", Quoted(a))));
                    }
                    (Positional, _) | (Named(_), Named(_) | Rest | Keywords) | (Rest, Named(_) | Keywords) => {}
                    _ => return Err(self.fail("arguments go in the order positional, named, *args, **kwargs")),
                }
            }
            if arguments.len() >= MAX_ARGUMENTS {
                return Err(self.fail("too many arguments in call"));
            }
            arguments.push(argument);
            if !self.accept(Token::Mark(b','))? {
                break;
            }
        }
        arguments.shrink_to_fit();
        self.expect(Token::Mark(b')')).map(|()| arguments)
    }

    fn argument(&mut self) -> Result<Argument> {
        if self.accept(Token::StarStar)? {
            return Ok(Argument { kind: ArgumentKind::Keywords, value: self.test()? });
        }
        if self.accept(Token::Operator(Operator::Multiply))? {
            return Ok(Argument { kind: ArgumentKind::Rest, value: self.test()? });
        }
        match self.test()? {
            Expr { kind: ExprKind::Name(name), .. } if self.token == Token::Mark(b'=') => {
                self.advance()?;
                Ok(Argument { kind: ArgumentKind::Named(name), value: self.test()? })
            }
            value => Ok(Argument { kind: ArgumentKind::Positional, value }),
        }
    }

    fn atom(&mut self) -> Result<ExprKind> {
        use Token::*;
        if !matches!(self.token, Name(_) | Int(_) | BigInt(_) | Float(_) | String(_) | Mark(b'(' | b'[' | b'{')) {
            return Err(self.unexpected("primary expression"));
        }
        Ok(match self.advance()? {
            Name(name) => ExprKind::Name(name),
            Int(number) => ExprKind::Int(number),
            BigInt(number) => ExprKind::BigInt(number),
            Float(number) => ExprKind::Float(number),
            String(text) => ExprKind::String(text),
            Mark(b'[') => self.list()?,
            Mark(b'{') => self.dict()?,
            _ => {
                let kind =
                    if self.token == Mark(b')') { ExprKind::Tuple(Vec::new()) } else { self.expression_list()?.kind };
                self.expect(Mark(b')'))?;
                kind
            }
        })
    }

    fn list(&mut self) -> Result<ExprKind> {
        let mut items = Vec::new();
        while self.token != Token::Mark(b']') {
            let item = self.test()?;
            if items.is_empty() && self.token == Token::Keyword(Keyword::For) {
                return self.comprehension(None, item, b']');
            }
            items.push(item);
            if !self.accept(Token::Mark(b','))? {
                break;
            }
        }
        items.shrink_to_fit();
        self.expect(Token::Mark(b']')).map(|()| ExprKind::List(items))
    }

    fn dict(&mut self) -> Result<ExprKind> {
        let mut entries = Vec::new();
        while self.token != Token::Mark(b'}') {
            let key = self.test()?;
            self.expect(Token::Mark(b':'))?;
            let value = self.test()?;
            if entries.is_empty() && self.token == Token::Keyword(Keyword::For) {
                return self.comprehension(Some(key), value, b'}');
            }
            entries.push([key, value]);
            if !self.accept(Token::Mark(b','))? {
                break;
            }
        }
        entries.shrink_to_fit();
        self.expect(Token::Mark(b'}')).map(|()| ExprKind::Dict(entries))
    }

    fn comprehension(&mut self, key: Option<Expr>, value: Expr, close: u8) -> Result<ExprKind> {
        let (mut clauses, depth) = (Vec::new(), self.depth);
        while !self.accept(Token::Mark(close))? {
            self.nest()?;
            if self.accept(Token::Keyword(Keyword::For))? {
                clauses.push(Clause::For(self.loop_target()?, self.binary(1)?));
            } else {
                self.expect(Token::Keyword(Keyword::If))?;
                let is_lambda = self.token == Token::Keyword(Keyword::Lambda);
                clauses.push(Clause::If(if is_lambda { self.lambda()? } else { self.binary(1)? }));
            }
        }
        self.depth = depth;
        Ok(ExprKind::Comprehension(Comprehension { key, value, clauses }.into()))
    }
}
