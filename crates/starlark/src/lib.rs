#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Limit { Steps }
