//! Values as text: `str`, `repr`, `%` and `format`.

use std::rc::Rc;

use davit_yaml::{Text, format_float};

use crate::{Args, Quoted, Result, Value, Vm, bail};

/// A float under one of the conversions `e`, `f` and `g`.
fn float_text(number: f64, conversion: u8) -> String {
    match conversion {
        _ if number.is_nan() => "NaN".into(),
        _ if number.is_infinite() => if number > 0.0 { "+Inf" } else { "-Inf" }.into(),
        b'f' => format!("{number:.6}"),
        b'e' => {
            let text = format!("{number:.6e}");
            let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
        }
        _ => format_float(number, Some(6)),
    }
}

/// The standard library tells only through escaping, where a combining mark counts as printable after a letter.
fn is_printable(c: char) -> bool {
    String::from_iter(['a', c]).escape_debug().count() == 2
}

/// Writes values into one buffer.
struct Printer<'a> {
    vm: &'a Vm,
    out: Vec<u8>,
    /// The lists and dicts being written, to notice one inside itself.
    path: Vec<usize>,
}

impl<'a> Printer<'a> {
    fn new(vm: &'a Vm) -> Self {
        Self { vm, out: Vec::new(), path: Vec::new() }
    }

    fn put(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        self.vm.append(&mut self.out, text.as_ref())
    }

    fn str(&mut self, value: &Value) -> Result<()> {
        if let Value::String(text) = value { self.put(text.as_bytes()) } else { self.repr(value, 0) }
    }

    fn repr(&mut self, value: &Value, depth: usize) -> Result<()> {
        let depth = self.vm.descend(depth)?;
        self.vm.charge_steps(2)?;
        match value {
            Value::None => self.put("None"),
            Value::Bool(value) => self.put(if *value { "True" } else { "False" }),
            Value::Int(number) => self.put(number.to_string()),
            Value::BigInt(number) => {
                self.vm.charge_steps(number.bits() as usize / 4).and_then(|()| self.put(number.to_string()))
            }
            Value::Float(number) => self.vm.charge_steps(8).and_then(|()| self.put(float_text(*number, b'g'))),
            Value::String(text) => self.quoted(text),
            Value::List(list) if self.path.contains(&Rc::as_ptr(list).addr()) => self.put("[...]"),
            Value::Dict(dict) if self.path.contains(&Rc::as_ptr(dict).addr()) => self.put("{...}"),
            Value::List(list) | Value::Tuple(list) => {
                let brackets = match value {
                    Value::List(_) => ["[", "]"],
                    _ => ["(", if list.items().len() == 1 { ",)" } else { ")" }],
                };
                self.members(
                    Rc::as_ptr(list).addr(),
                    brackets,
                    list.items().iter().map(|item| (item.clone(), None)),
                    depth,
                )
            }
            Value::Dict(dict) => self.members(
                Rc::as_ptr(dict).addr(),
                ["{", "}"],
                dict.entries().map(|(key, value)| (key, Some(value))),
                depth,
            ),
            Value::Set(set) => self.members(0, ["set([", "])"], set.keys().map(|key| (key, None)), depth),
            Value::Range(range) => self.put(match (range.start, range.stop, range.step) {
                (0, stop, 1) => format!("range({stop})"),
                (start, stop, 1) => format!("range({start}, {stop})"),
                (start, stop, step) => format!("range({start}, {stop}, {step})"),
            }),
            Value::Pieces(pieces) => {
                self.quoted(&pieces.text)?;
                self.put(if pieces.by_character { ".codepoint" } else { ".elem" })?;
                self.put(if pieces.as_numbers { "_ords()" } else { "s()" })
            }
            Value::Function(closure) => self.put(format!("<function {}>", closure.name())),
            Value::Native(native) => self.put(format!("<built-in function {}>", native.name)),
            Value::Bound(bound) if bound.0.name.contains('.') => self.repr(&Value::Native(bound.0), depth),
            Value::Bound(bound) => {
                self.put(format!("<built-in method {} of {} value>", bound.0.name, bound.1.type_name()))
            }
            Value::Object(object) => self.put(object.repr()),
        }
    }

    fn members(
        &mut self,
        address: usize,
        [open, close]: [&str; 2],
        members: impl Iterator<Item = (Value, Option<Value>)>,
        depth: usize,
    ) -> Result<()> {
        self.put(open)?;
        self.path.push(address);
        for (position, (first, second)) in members.enumerate() {
            self.put(if position > 0 { ", " } else { "" })?;
            self.repr(&first, depth)?;
            if let Some(second) = second {
                self.put(": ")?;
                self.repr(&second, depth)?;
            }
        }
        self.path.pop();
        self.put(close)
    }

    fn quoted(&mut self, text: &[u8]) -> Result<()> {
        self.put("\"")?;
        for chunk in text.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '"' | '\\' => self.put([b'\\', c as u8])?,
                    '\x07'..='\r' => self.put([b'\\', b"abtnvfr"[c as usize - 7]])?,
                    ..' ' | '\x7F' => self.put(format!("\\x{:02x}", c as u32))?,
                    _ if !c.is_ascii() && !is_printable(c) => match c as u32 {
                        code @ ..0x10000 => self.put(format!("\\u{code:04x}"))?,
                        code => self.put(format!("\\U{code:08x}"))?,
                    },
                    _ => self.put(c.encode_utf8(&mut [0; 4]))?,
                }
            }
            chunk.invalid().iter().try_for_each(|byte| self.put(format!("\\x{byte:02x}")))?;
        }
        self.put("\"")
    }

    fn conversion(&mut self, conversion: u8, value: &Value) -> Result<()> {
        let text = match conversion.to_ascii_lowercase() {
            _ if conversion == b's' => return self.str(value),
            _ if conversion == b'r' => return self.repr(value, 0),
            letter @ (b'e' | b'f' | b'g') => {
                float_text(value.as_float().ok_or_else(|| value.mismatch("a number"))?, letter)
            }
            _ if b"dioxX".contains(&conversion) => {
                let whole = if let Value::Float(number) = value { self.vm.truncate(*number)? } else { value.clone() };
                let radix = match conversion {
                    b'o' => 8,
                    b'x' | b'X' => 16,
                    _ => 10,
                };
                whole.to_big().ok_or_else(|| value.mismatch("a number"))?.to_str_radix(radix)
            }
            _ if conversion == b'c' => match value {
                Value::String(text) => {
                    text.as_str().filter(|text| text.chars().nth(1).is_none()).and_then(|text| text.chars().next())
                }
                _ => u32::try_from(value.to_index()?).ok().and_then(char::from_u32),
            }
            .ok_or_else(|| value.mismatch("a code point or a single character for %c"))?
            .to_string(),
            _ => bail!("unknown conversion %{}", Quoted(char::from(conversion))),
        };
        self.vm.charge_steps(4 + text.len())?;
        self.put(if conversion.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
    }
}

impl Vm {
    /// `str(value)`
    pub fn str(&self, value: &Value) -> Result<Text> {
        if let Value::String(text) = value { Ok(text.clone()) } else { self.repr(value) }
    }

    pub fn repr(&self, value: &Value) -> Result<Text> {
        let mut printer = Printer::new(self);
        printer.repr(value, 0)?;
        self.text(&printer.out)
    }

    /// The value as an error message shows it.
    pub fn quote(&self, value: &Value) -> Quoted<Text> {
        Quoted(self.repr(value).unwrap_or_else(|_| "...".into()))
    }

    pub(super) fn percent_format(&self, mut format: &[u8], operand: &Value) -> Result<Value> {
        self.charge_scan(format.len())?;
        let single = std::slice::from_ref(operand);
        let tuple = if let Value::Tuple(items) = operand { Some(items.items()) } else { None };
        let (values, mut used) = (tuple.as_deref().unwrap_or(single), 0);
        let mut printer = Printer::new(self);
        while let Some(at) = memchr::memchr(b'%', format) {
            printer.put(&format[..at])?;
            format = &format[at + 1..];
            if let Some(rest) = format.strip_prefix(b"%") {
                printer.put("%")?;
                format = rest;
                continue;
            }
            let value = if let Some(rest) = format.strip_prefix(b"(") {
                let Some(end) = memchr::memchr(b')', rest) else { bail!("incomplete format key") };
                format = &rest[end + 1..];
                self.index(operand, &self.string(&rest[..end])?)?
            } else {
                let Some(value) = values.get(used) else { bail!("not enough arguments for format string") };
                value.clone()
            };
            let Some((conversion, rest)) = format.split_first() else { bail!("incomplete format") };
            printer.conversion(*conversion, &value)?;
            (format, used) = (rest, used + 1);
        }
        if used < values.len() {
            bail!("too many arguments for format string");
        }
        printer.put(format)?;
        self.string(printer.out)
    }
}

/// `"...".format(...)`
pub(crate) fn brace_format(vm: &Vm, receiver: &Value, args: Args) -> Result<Value> {
    let mut format = receiver.to_text()?.as_bytes();
    vm.charge_scan(format.len())?;
    let mut printer = Printer::new(vm);
    let (mut automatic, mut is_manual) = (0, false);
    while let Some(at) = memchr::memchr2(b'{', b'}', format) {
        printer.put(&format[..at])?;
        let (brace, rest) = (format[at], &format[at + 1..]);
        if rest.first() == Some(&brace) {
            printer.put([brace])?;
            format = &rest[1..];
            continue;
        }
        let Some(end) = memchr::memchr(b'}', rest).filter(|_| brace == b'{') else {
            bail!("unmatched '{}' in format", char::from(brace))
        };
        format = &rest[end + 1..];
        let field = rest[..end].strip_suffix(b":").unwrap_or(&rest[..end]);
        let name = field.strip_suffix(b"!r").or(field.strip_suffix(b"!s")).unwrap_or(field);
        if name.contains(&b':') || name.contains(&b'!') {
            bail!("format spec features not supported in replacement fields: {}", Quoted(Text::new(field)));
        }
        let value = if name.iter().all(u8::is_ascii_digit) {
            automatic += usize::from(name.is_empty());
            is_manual |= !name.is_empty();
            if is_manual && automatic > 0 {
                bail!("cannot mix automatic and manual field numbering");
            }
            let position = if is_manual { String::from_utf8_lossy(name).parse().ok() } else { Some(automatic - 1) };
            let Some(value) = position.and_then(|at| args.positional.get(at)) else {
                bail!("tuple index out of range")
            };
            value
        } else {
            vm.charge_steps(args.named.len())?;
            let Some((_, value)) = args.named.iter().find(|(key, _)| key.as_bytes() == name) else {
                bail!("keyword {} not found", Quoted(Text::new(name)))
            };
            value
        };
        if field.ends_with(b"!r") { printer.repr(value, 0)? } else { printer.str(value)? }
    }
    printer.put(format)?;
    vm.string(printer.out)
}
