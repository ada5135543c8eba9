//! Text templates: `(@ code @)`, `(@= value @)`, and a `-` inside either bracket to trim the space outside it.

use davit_starlark::{Error, Result};
use davit_yaml::Text;
use memchr::memmem;

use super::{Compiler, Hook};

const BRACKETS: &str = "in a text template, each '(@' needs one '@)'";

pub(super) fn has_code(text: &[u8]) -> bool {
    memmem::find(text, b"(@").is_some() || memmem::find(text, b"@)").is_some()
}

fn count_lines(text: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', text).count() as u32
}

impl Compiler<'_> {
    /// Compiles text that starts on `line`.
    pub(super) fn text(&mut self, mut rest: &[u8], mut line: u32) -> Result<()> {
        let source = self.template.source;
        let mut trims_start = false;
        loop {
            let open = memmem::find(rest, b"(@");
            let mut literal = &rest[..open.unwrap_or(rest.len())];
            if let Some(stray) = memmem::find(literal, b"@)") {
                return Err(Error::new("unexpected code closing '@)'").with_hint(BRACKETS).in_frame(
                    "",
                    source,
                    line + count_lines(&literal[..stray]),
                ));
            }
            let literal_line = line;
            line += count_lines(literal);
            if trims_start {
                literal =
                    str::from_utf8(literal).map_or(literal.trim_ascii_start(), |text| text.trim_start().as_bytes());
            }
            if open.is_some_and(|open| rest.get(open + 2) == Some(&b'-')) {
                literal = str::from_utf8(literal).map_or(literal.trim_ascii_end(), |text| text.trim_end().as_bytes());
            }
            self.hook(Hook::Literal(Text::new(literal)), b"", literal_line)?;
            let Some(open) = open else { return Ok(()) };
            rest = &rest[open + 2..];
            let Some(close) = memmem::find(rest, b"@)").filter(|close| memmem::find(&rest[..*close], b"(@").is_none())
            else {
                return Err(Error::new("missing code closing '@)'").with_hint(BRACKETS).in_frame("", source, line));
            };
            let code = &rest[..close];
            trims_start = code.ends_with(b"-");
            let code = code.strip_prefix(b"-").unwrap_or(code);
            let code = code.strip_suffix(b"-").unwrap_or(code);
            match code.strip_prefix(b"=") {
                Some(expression) => self.value_hook(Hook::Print, expression, line)?,
                None => self.code.code(code, line),
            }
            line += count_lines(code);
            rest = &rest[close + 2..];
        }
    }
}
