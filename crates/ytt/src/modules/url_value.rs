//! What `url.parse` returns. It reads references as loosely as Go does, and normalises as little.

use davit_starlark::{Args, Native, Result, Value, Vm, bail};

use super::url::{escape, is_unreserved, unescape};
use crate::structure::{Role, Struct};

/// The receiver is a tuple of the text, the host name and the text without the user.
static URL: &[Native] = &[
    Native { name: "url.string", call: |vm, this, args| part(vm, this, args, 0) },
    Native { name: "url.hostname", call: |vm, this, args| part(vm, this, args, 1) },
    Native { name: "url.without_user", call: |vm, this, args| parse(vm, part(vm, this, args, 2)?.to_text()?) },
];
static USER: &[Native] =
    &[Native { name: "url.user.string", call: |_, this, args| args.exactly::<0>().map(|[]| this.clone()) }];

const SUB_DELIMITERS: &[u8] = b"!$&'()*+,;=:";

fn part(vm: &Vm, this: &Value, args: Args, position: usize) -> Result<Value> {
    args.exactly::<0>()?;
    Ok(vm.collect(this)?.into_iter().nth(position).unwrap_or_default())
}

fn cut(text: &[u8], mark: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(mark, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn is_made_of(text: &[u8], also: &[u8]) -> bool {
    text.iter().all(|byte| is_unreserved(*byte) || SUB_DELIMITERS.contains(byte) || also.contains(byte))
}

/// Text that is validly escaped stays as written.
fn normalised(text: &[u8], kept: &[u8]) -> Result<Vec<u8>> {
    let plain = unescape(text, false)?;
    Ok(if is_made_of(text, b"@[]%/?") { text.to_vec() } else { escape(&plain, kept) })
}

/// The scheme in lower case with its colon, and the rest.
fn split_scheme(text: &[u8]) -> Result<(Vec<u8>, &[u8])> {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    if text.get(length) == Some(&b':') && text[0].is_ascii_alphabetic() {
        return Ok((text[..=length].to_ascii_lowercase(), &text[length + 1..]));
    }
    if cut(text, b'/').0.contains(&b':') {
        bail!("first path segment in URL cannot contain colon");
    }
    Ok((Vec::new(), text))
}

fn hostname(host: &[u8]) -> Result<Vec<u8>> {
    let (name, port) = match (host.strip_prefix(b"["), memchr::memrchr(b':', host)) {
        (Some(rest), _) => match cut(rest, b']') {
            (name, Some(port)) => (name, port),
            _ => bail!("missing ']' in host"),
        },
        (None, Some(colon)) => host.split_at(colon),
        (None, None) => (host, &[][..]),
    };
    if !port.is_empty() && !port.strip_prefix(b":").is_some_and(|digits| digits.iter().all(u8::is_ascii_digit)) {
        bail!("invalid port after host");
    }
    if !name.iter().all(|byte| !byte.is_ascii() || is_made_of(&[*byte], b"[]<>\"%")) {
        bail!("invalid character in host name");
    }
    unescape(name, false)
}

/// The user object, and its text with a closing `@`.
fn user(vm: &Vm, text: &[u8]) -> Result<(Value, Vec<u8>)> {
    if !is_made_of(text, b"%@") {
        bail!("invalid userinfo");
    }
    let (name, password) = cut(text, b':');
    let (name, password) = (unescape(name, false)?, password.map(|password| unescape(password, false)).transpose()?);
    let text = [&name].into_iter().chain(&password).map(|part| escape(part, b"$&+,;=")).collect::<Vec<_>>().join(&b':');
    let fields = vec![
        ("name", vm.string(name)?),
        ("password", password.map_or(Ok(Value::None), |password| vm.string(password))?),
    ];
    let user = Struct::of_functions(vm, Role::Helper("@ytt:url.user"), USER, &vm.string(&text)?, fields)?;
    Ok((user, [&text[..], b"@"].concat()))
}

pub(super) fn parse(vm: &Vm, text: &[u8]) -> Result<Value> {
    vm.charge_steps(32 + text.len())?;
    let (text, fragment) = cut(text, b'#');
    if text.iter().any(u8::is_ascii_control) {
        bail!("invalid control character in URL");
    }
    let (text, query) = cut(text, b'?');
    let (mut before, mut path) = split_scheme(text)?;
    let is_opaque = !before.is_empty() && !path.starts_with(b"/");
    let (mut owner, mut host) = ((Value::None, Vec::new()), &[][..]);
    if let Some(rest) = path.strip_prefix(b"//").filter(|rest| !before.is_empty() || !rest.starts_with(b"/")) {
        (host, path) = rest.split_at(cut(rest, b'/').0.len());
        if let Some(at) = memchr::memrchr(b'@', host) {
            (owner, host) = (user(vm, &host[..at])?, &host[at + 1..]);
        }
        before.extend(if rest.is_empty() { &b""[..] } else { b"//" });
    }
    let mut after = escape(host, b"!$&'()*+,;=:[]<>\"%");
    after.extend(if is_opaque { path.to_vec() } else { normalised(path, b"$&+,/:;=@")? });
    if let Some(query) = query {
        after.extend([b"?", query].concat());
    }
    if let Some(fragment) = fragment.filter(|fragment| !fragment.is_empty()) {
        after.extend([&b"#"[..], &normalised(fragment, b"$&+,/:;=?@!()*")?].concat());
    }
    let parts = [[&before[..], &owner.1, &after].concat(), hostname(host)?, [before, after].concat()];
    let parts = vm.tuple(parts.into_iter().map(|part| vm.string(part)).collect::<Result<_>>()?)?;
    Struct::of_functions(vm, Role::Helper("@ytt:url.value"), URL, &parts, vec![("user", owner.0)])
}
