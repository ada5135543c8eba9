//! A button that changes the cluster once the user has confirmed it.

use std::fmt::Display;

use maud::{Markup, Render, html};

use crate::parts;

#[derive(Default)]
pub(crate) struct Action {
    label: String,
    target: String,
    question: String,
    detail: Markup,
    command: String,
    fields: Vec<(String, String)>,
    form: Option<&'static str>,
    style: &'static str,
    refusal: Option<String>,
}

impl Action {
    /// `target` takes the POST.
    pub fn new(label: impl Display, target: impl Display) -> Self {
        Self { label: label.to_string(), target: target.to_string(), question: format!("{label}?"), ..Self::default() }
    }

    pub fn question(self, question: impl Display) -> Self {
        Self { question: question.to_string(), ..self }
    }

    pub fn detail(self, detail: Markup) -> Self {
        Self { detail, ..self }
    }

    /// The command that does the same.
    pub fn command(self, command: impl Display) -> Self {
        Self { command: command.to_string(), ..self }
    }

    pub fn field(mut self, name: &str, value: impl Display) -> Self {
        self.fields.push((name.to_owned(), value.to_string()));
        self
    }

    /// Also sends the fields of the form with this id.
    pub fn with_form(self, id: &'static str) -> Self {
        Self { form: Some(id), ..self }
    }

    pub fn primary(self) -> Self {
        Self { style: "primary", ..self }
    }

    pub fn danger(self) -> Self {
        Self { style: "danger", ..self }
    }

    /// With a reason, it is disabled.
    pub fn refused(self, refusal: Option<String>) -> Self {
        Self { refusal: refusal.or(self.refusal), ..self }
    }

    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    fn dialog(&self) -> Markup {
        html! {
            dialog aria-labelledby="question" {
                form.stack method="post" action=(self.target) data-with=[self.form] {
                    h2 id="question" { (self.question) }
                    (self.detail)
                    @if !self.command.is_empty() {
                        div { p.caption { "The same from a terminal" } (parts::command(&self.command)) }
                    }
                    @for (name, value) in &self.fields { input type="hidden" name=(name) value=(value); }
                    p.problem role="alert" hidden {}
                    .row.end {
                        button.button type="button" data-close autofocus { "Cancel" }
                        button.button.(if self.style.is_empty() { "primary" } else { self.style }) { (self.label) }
                    }
                }
            }
        }
    }
}

impl Render for Action {
    fn render(&self) -> Markup {
        html! {
            span.action {
                @if let Some(refusal) = &self.refusal {
                    button.button type="button" disabled title=(refusal) { (self.label) }
                    small.refusal { (refusal) }
                } @else {
                    button.button.(self.style) type="button" data-confirm aria-haspopup="dialog" { (self.label) }
                    template { (self.dialog()) }
                }
            }
        }
    }
}
