use davit_yaml::Text;

use crate::{Quoted, Result, Value, bail};

/// The arguments of a call.
#[derive(Clone, Default)]
pub struct Args {
    pub positional: Vec<Value>,
    pub named: Vec<(Text, Value)>,
}

impl<const N: usize> From<[Value; N]> for Args {
    fn from(values: [Value; N]) -> Self {
        Self { positional: values.into(), named: Vec::new() }
    }
}

impl Args {
    /// Exactly `N` positional arguments.
    pub fn exactly<const N: usize>(self) -> Result<[Value; N]> {
        self.split::<N, 0>().map(|(required, _)| required)
    }

    /// `N` positional arguments, then up to `M` more.
    pub fn split<const N: usize, const M: usize>(self) -> Result<([Value; N], [Option<Value>; M])> {
        if let Some((name, _)) = self.named.first() {
            bail!("unexpected keyword argument {}", Quoted(name));
        }
        match self.positional.len() {
            given if M == 0 && given != N => bail!("got {given} arguments, want {N}"),
            given if given < N => bail!("got {given} arguments, want at least {N}"),
            given if given > N + M => bail!("got {given} arguments, want at most {}", N + M),
            _ => {}
        }
        let mut values = self.positional.into_iter();
        Ok((std::array::from_fn(|_| values.next().unwrap_or_default()), std::array::from_fn(|_| values.next())))
    }

    /// For a function that ignores keyword arguments.
    #[must_use]
    pub fn without_keywords(self) -> Self {
        Self { positional: self.positional, named: Vec::new() }
    }

    /// Removes a keyword argument.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let at = self.named.iter().position(|(key, _)| key.as_bytes() == name.as_bytes())?;
        Some(self.named.remove(at).1)
    }

    /// Optional parameters that can be given by position or by name.
    pub fn parameters<const N: usize>(mut self, names: [&str; N]) -> Result<[Option<Value>; N]> {
        let named = names.map(|name| self.take(name));
        let ([], mut values) = self.split::<0, N>()?;
        for ((value, named), name) in values.iter_mut().zip(named).zip(names) {
            if value.is_some() && named.is_some() {
                bail!("got multiple values for keyword argument {name}");
            }
            *value = value.take().or(named);
        }
        Ok(values)
    }
}
