//! From RE2's syntax, which ytt takes, to that of the `regex` crate.
//!
//! In RE2, `\d`, `\s`, `\w` and `\b` are ASCII, a brace that starts no repeat is itself, classes do not nest, and
//! `\Q...\E` quotes.

const MAX_REPEAT: u64 = 1000;

/// The pattern, and about how many states it has with its repeats written out.
pub(super) fn translate(pattern: &str) -> Result<(String, u64), &'static str> {
    let (mut out, mut rest) = (String::new(), pattern);
    // The size so far, the size before each open group, and the size of the last thing that can be repeated.
    let (mut size, mut groups, mut last) = (1u64, Vec::new(), 0u64);
    while let Some(c) = take(&mut rest) {
        let mut added = 1;
        match c {
            '\\' if rest.starts_with('Q') => {
                let quoted;
                (quoted, rest) = rest[1..].split_once("\\E").unwrap_or((&rest[1..], ""));
                out += &regex::escape(quoted);
                size = size.saturating_add(quoted.len() as u64);
            }
            '\\' => escape(&mut rest, &mut out)?,
            '[' => class(&mut rest, &mut out)?,
            '(' => {
                groups.push(size);
                out.push(c);
            }
            ')' => {
                let before = groups.pop().ok_or("unexpected )")?;
                (added, size) = (size - before, before);
                out.push(c);
            }
            '{' => match repeat(rest) {
                Some((_, most)) if most > MAX_REPEAT => return Err("invalid repeat count"),
                Some((length, most)) => {
                    out.push(c);
                    out += &rest[..length];
                    (rest, added, size) =
                        (&rest[length..], last.saturating_mul(most.max(1)), size.saturating_sub(last));
                }
                None => out += "\\{",
            },
            '*' | '+' if rest.starts_with(['*', '+']) => return Err("invalid nested repetition operator"),
            _ => out.push(c),
        }
        (size, last) = (size.saturating_add(added), added);
    }
    Ok((out, size))
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

/// After `{`: the length up to and with `}`, and the larger count.
fn repeat(rest: &str) -> Option<(usize, u64)> {
    let length = rest.find(|c: char| !c.is_ascii_digit() && c != ',').filter(|at| rest[*at..].starts_with('}'))?;
    let (least, most) = rest[..length].split_once(',').unwrap_or((&rest[..length], ""));
    let least: u64 = least.parse().ok()?;
    Some((length + 1, if most.is_empty() { least } else { least.max(most.parse().ok()?) }))
}

fn literal(c: char, out: &mut String) {
    *out += &regex::escape(c.encode_utf8(&mut [0; 4]));
}

fn escape(rest: &mut &str, out: &mut String) -> Result<(), &'static str> {
    match take(rest).ok_or("trailing backslash at end of expression")? {
        'd' => *out += "[0-9]",
        'D' => *out += "[^0-9]",
        's' => *out += "[\\t\\n\\f\\r ]",
        'S' => *out += "[^\\t\\n\\f\\r ]",
        'w' => *out += "[0-9A-Za-z_]",
        'W' => *out += "[^0-9A-Za-z_]",
        'b' => *out += "(?-u:\\b)",
        'B' => *out += "(?-u:\\B)",
        '1'..='9' if !rest.starts_with(|c: char| c.is_digit(8)) => return Err("backreferences are not supported"),
        'u' | 'U' => return Err("invalid escape sequence"),
        c @ ('p' | 'P' | 'x') if rest.starts_with('{') => {
            let name;
            (name, *rest) = rest[1..].split_once('}').ok_or("invalid escape sequence")?;
            *out += &match name.strip_prefix('^') {
                Some(name) => format!("\\{}{{{name}}}", if c == 'p' { 'P' } else { 'p' }),
                None => format!("\\{c}{{{name}}}"),
            };
        }
        // The name's one letter is taken here, so that it cannot start a range in a class.
        c @ ('p' | 'P') => out.extend(['\\', c].into_iter().chain(take(rest))),
        c if c.is_alphanumeric() => out.extend(['\\', c]),
        c => literal(c, out),
    }
    Ok(())
}

fn class(rest: &mut &str, out: &mut String) -> Result<(), &'static str> {
    out.push('[');
    if let Some(after) = rest.strip_prefix('^') {
        *rest = after;
        out.push('^');
    }
    let (mut is_first, mut may_start_range, mut in_range) = (true, false, false);
    loop {
        let named = rest.strip_prefix("[:").and_then(|name| name.find(|c: char| !c.is_ascii_lowercase() && c != '^'));
        if let Some(length) = named.filter(|length| rest[2 + length..].starts_with(":]")) {
            *out += &rest[..length + 4];
            (*rest, is_first, may_start_range) = (&rest[length + 4..], false, false);
            continue;
        }
        let is_set =
            rest.strip_prefix('\\').is_some_and(|after| after.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']));
        match take(rest).ok_or("missing closing ]")? {
            ']' if !is_first => break,
            '-' if may_start_range && !rest.starts_with(']') => {
                out.push('-');
                (may_start_range, in_range) = (false, true);
                continue;
            }
            '\\' => escape(rest, out)?,
            c => literal(c, out),
        }
        (is_first, may_start_range, in_range) = (false, !is_set && !in_range, false);
    }
    out.push(']');
    Ok(())
}
