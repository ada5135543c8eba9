#![cfg(test)]

mod errors;
mod fixtures;
mod limits;
mod properties;
mod secrets;

use davit_ytt::{Cache, DataValues, Error, File, Input, Limits};

fn input(files: &[(&str, &str)]) -> Input {
    let mut input = Input::default();
    input.files = files.iter().map(|(path, content)| File::new(*path, content.to_string())).collect();
    input
}

/// A template with every module that it names loaded.
fn template(body: &str) -> Input {
    let modules = "assert base64 data ip json library overlay regexp struct template toml url yaml".split(' ');
    let loads = modules
        .filter(|name| body.contains(&format!("{name}.")))
        .map(|name| format!("#@ load('@ytt:{name}', '{name}')\n"));
    input(&[("t.yml", &(loads.collect::<String>() + body))])
}

fn with_values(mut input: Input, values: File) -> Input {
    input.data_values.push(DataValues::file(values));
    input
}

fn render(input: &Input) -> Result<String, Error> {
    davit_ytt::render(input, &Limits::default(), &Cache::default())?.to_yaml()
}
