use std::sync::Arc;

use davit_yaml::Text;
use num_bigint::BigInt;

use crate::Native;

pub(crate) struct Global {
    pub(crate) name: Text,
    /// False for a name that `load` bound.
    pub(crate) is_exported: bool,
}

#[derive(Default)]
pub(crate) struct Function {
    pub(crate) name: Text,
    /// These take the first slots; then come `rest` and `keywords`.
    pub(crate) parameters: Vec<Parameter>,
    /// How many parameters can be given by position.
    pub(crate) positional: usize,
    pub(crate) rest: Option<Text>,
    pub(crate) keywords: Option<Text>,
    pub(crate) body: Vec<Statement>,
    pub(crate) slots: usize,
    pub(crate) captures: Vec<Capture>,
    /// The group of the first hook in the body, or 0.
    pub(crate) collects: u8,
}

pub(crate) struct Parameter {
    pub(crate) name: Text,
    pub(crate) default: Option<Expr>,
}

/// A variable shared with the enclosing function.
pub(crate) struct Capture {
    pub(crate) outer: u32,
    pub(crate) inner: u32,
}

pub(crate) struct Statement {
    pub(crate) kind: StatementKind,
    pub(crate) line: u32,
}

pub(crate) enum StatementKind {
    Expr(Expr),
    Hook(u32, Vec<Argument>),
    Assign(Box<[Expr; 2]>),
    Update(Operator, Box<[Expr; 2]>),
    If(Vec<(Expr, Vec<Statement>)>, Vec<Statement>),
    For(Box<[Expr; 2]>, Vec<Statement>),
    While(Box<Expr>, Vec<Statement>),
    Return(Option<Expr>),
    Break,
    Continue,
    /// The module, then each name in it with its target.
    Load(Text, Vec<(Text, Expr)>),
}

pub(crate) struct Expr {
    pub(crate) kind: ExprKind,
    pub(crate) line: u32,
}

pub(crate) enum ExprKind {
    None,
    Bool(bool),
    Int(i64),
    BigInt(BigInt),
    Float(f64),
    String(Text),
    /// The resolver turns each into one of the next three.
    Name(Text),
    Local(u32, Text),
    Global(u32),
    Native(&'static Native),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Dict(Vec<[Expr; 2]>),
    Comprehension(Box<Comprehension>),
    Unary(Operator, Box<Expr>),
    /// Applied from the left. A flat chain keeps long sums from nesting.
    Binary(Box<Expr>, Vec<(Operator, Expr)>),
    /// The condition, then the values when true and when false.
    Conditional(Box<[Expr; 3]>),
    Attribute(Box<Expr>, Text),
    Index(Box<[Expr; 2]>),
    Slice(Box<[Expr; 4]>),
    Call(Box<Expr>, Vec<Argument>),
    Function(Arc<Function>),
}

pub(crate) struct Comprehension {
    /// Set for a dict.
    pub(crate) key: Option<Expr>,
    pub(crate) value: Expr,
    pub(crate) clauses: Vec<Clause>,
}

pub(crate) enum Clause {
    For(Expr, Expr),
    If(Expr),
}

pub(crate) struct Argument {
    pub(crate) kind: ArgumentKind,
    pub(crate) value: Expr,
}

pub(crate) enum ArgumentKind {
    Positional,
    Named(Text),
    Rest,
    Keywords,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Or,
    And,
    Not,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    In,
    NotIn,
    BitOr,
    BitXor,
    BitAnd,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Invert,
}

impl Operator {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Or => "or",
            Self::And => "and",
            Self::Not => "not",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessEqual => "<=",
            Self::Greater => ">",
            Self::GreaterEqual => ">=",
            Self::In => "in",
            Self::NotIn => "not in",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::BitAnd => "&",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::FloorDivide => "//",
            Self::Remainder => "%",
            Self::Invert => "~",
        }
    }
}
