//! Git's configuration syntax, as in `.gitmodules` and `.lfsconfig`.

use std::collections::BTreeMap;

pub(super) type Section = BTreeMap<String, String>;

/// Sections by lower-case name and by subsection, with lower-case keys. Includes are not followed.
pub(super) fn parse(bytes: &[u8]) -> BTreeMap<(String, String), Section> {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace("\\\n", "");
    let mut sections = BTreeMap::<_, Section>::new();
    let mut current = None;
    for line in davit_yaml::without_bom(&text).lines().map(str::trim) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            let (name, subsection) = header.split_once([' ', '\t']).unwrap_or((header, ""));
            current = Some(sections.entry((name.to_lowercase(), value(subsection))).or_default());
        } else if let Some(((key, rest), section)) = line.split_once('=').zip(current.as_mut()) {
            section.insert(key.trim().to_lowercase(), value(rest));
        }
    }
    sections
}

fn value(text: &str) -> String {
    let (mut value, mut is_quoted, mut chars) = (String::new(), false, text.chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => value.extend(chars.next()),
            _ => value.push(c),
        }
    }
    value.trim().to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_as_people_save_it() {
        let text = "\u{feff}; note\r\n[Submodule \"a b\"]\r\n\tPath = \"lib #1\" # why\r\n\turl=../a\\\r\n.git\r\n# url = b\r\n";
        let section = &super::parse(text.as_bytes())[&("submodule".into(), "a b".into())];
        assert_eq!((&*section["path"], &*section["url"]), ("lib #1", "../a.git"));
    }
}
