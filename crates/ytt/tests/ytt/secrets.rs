use davit_ytt::{Cache, DataValues, File, Input, Limits};

use crate::{input, render, template, with_values};

const VALUES: &str = "password: hunter2\nencoded: b3BlbnNlc2FtZQ==\npin: 73519\nphrase: correct horse\n";

fn secret(text: &str) -> File {
    File::new("values.yml", text.to_owned()).secret()
}

/// The message, which has no trace of the secrets.
fn failure(input: &Input) -> String {
    let message = render(input).unwrap_err().to_string();
    let letters: String = message.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    for trace in ["hunte", "2retnuh", "opensesame", "b3blbn", "ahvudgvy", "7351", "7352", "horse", "104117110"] {
        assert!(!letters.contains(trace), "{message}");
    }
    message
}

#[test]
fn nothing_computed_from_a_secret_reaches_an_error() {
    for expression in [
        "assert.fail('bad password ' + v.password)",
        "fail(v.password.upper(), v.password[::-1], v.password[:5], v.phrase)",
        "fail(base64.decode(v.encoded), base64.encode(v.password))",
        "fail(list(v.password.elems()), ' '.join(v.password.elems()), list(v.password.elem_ords()))",
        "fail(v.pin + 1, yaml.encode(v), json.encode(v))",
        "{}[v.password]",
        "{}.pop(v.password)",
        "[][v.pin]",
        "chr(v.pin * 100)",
        "int(v.password)",
        "getattr(v, v.password)",
        "{v.password: 1, v.password: 2}",
        "(lambda: 1)(**{v.password: 1})",
        "('{' + v.password + '}').format()",
        "assert.equals(v.password, 'other')",
        "assert.min(v.pin).check(0)",
        "fail(assert.try_to(lambda: int(v.password))[1])",
        "regexp.match('(' + v.password, '')",
        "yaml.decode('a: *' + v.password)",
        "json.decode(v.password)",
        "toml.decode(v.password)",
        "url.parse('http://a:' + v.password)",
        "ip.parse_addr(v.password)",
        "data.read(v.password)",
        "library.get(v.password)",
        "overlay.apply({}, {v.password: 1})",
        "print(v.password) or fail('stop')",
    ] {
        let message =
            failure(&with_values(template(&format!("#@ v = data.values\na: #@ {expression}\n")), secret(VALUES)));
        assert!(message.contains(expression), "the template's line is still shown: {message}");
    }
}

#[test]
fn the_authors_own_words_stay() {
    let body =
        "#@ assert.fail('password {} is too short: it must be at least 12 characters'.format(data.values.password))";
    let message = failure(&with_values(template(body), secret(VALUES)));
    assert!(
        message.starts_with("assert.fail: fail: password <redacted> is too short: it must be at least 12 characters\n"),
        "{message}"
    );
}

#[test]
fn a_secret_is_withheld_even_if_a_template_has_the_same_word() {
    let message = failure(&with_values(
        template("#! default: changeme\n#@ fail(data.values.password)"),
        secret("password: changeme"),
    ));
    assert!(!message.contains("changeme"), "{message}");
}

#[test]
fn schema_errors_name_the_key_and_the_line_only() {
    let schema = |text| input(&[("schema.yml", &format!("#@data/values-schema\n---\n{text}\n"))]);
    for (declared, values, named) in [
        ("password: 1", "password: hunter2", "password (values.yml:1): found string, expected integer"),
        ("password: ''", "passwrod: hunter2", "passwrod (values.yml:1): the key is not declared"),
        ("password: ''", "{password:hunter2}", "the key is not declared"),
        ("#@schema/validation ('strong', lambda v: fail(v))\npassword: ''", "password: hunter2", "must be: strong"),
        ("password: ''", "a: 1\npassword: hunter2: x", "values.yml:2 | (secret, not shown)"),
    ] {
        let message = failure(&with_values(schema(declared), secret(values)));
        assert!(message.contains(named), "{message}");
    }
}

#[test]
fn a_secret_template_shows_none_of_its_text() {
    for body in
        ["a: #@ hunter2", "#@ def hunter2(): return 1 // 0\n#@ hunter2()", "#@ fail('hunter2')", "# hunter2\na: #@ 1"]
    {
        let mut input = Input::default();
        input.files.push(File::new("t.yml", body).secret());
        assert!(failure(&input).contains("t.yml:1 | (secret, not shown)"));
    }
}

#[test]
fn single_values_and_printed_text_are_covered() {
    let mut input = template("#@ print('password is', data.values.password)\na: #@ data.values.password");
    input.data_values.push(DataValues::string("password", "hunter2").secret());
    let output = davit_ytt::render(&input, &Limits::default(), &Cache::default()).unwrap();
    assert_eq!((output.printed(), output.to_yaml().unwrap().as_str()), ("password is <redacted>\n", "a: hunter2\n"));
    assert!(!format!("{input:?}").contains("hunter2"));
}

/// Reading the large file again for each line would take minutes.
#[test]
fn many_printed_lines_are_redacted_in_one_pass_over_the_inputs() {
    let body = "#@ for i in range(2000):\n#@ print('password is', data.values.password)\n#@ end\n";
    let mut input = with_values(template(body), secret(VALUES));
    input.files.push(File::new("notes.md", "word ".repeat(200_000)));
    let output = davit_ytt::render(&input, &Limits::default(), &Cache::default()).unwrap();
    assert_eq!(output.printed(), "password is <redacted>\n".repeat(2000));
}
