use davit_starlark::Limit;

/// Why a render failed: the cause, then each frame's file, line and text, then a hint.
///
/// It quotes nothing from a secret file or value, nor anything computed from one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    limit: Option<Limit>,
}

impl Error {
    pub(crate) fn new(message: String, limit: Option<Limit>) -> Self {
        Self { message, limit }
    }

    /// The limit that stopped the render, if one did.
    pub fn limit(&self) -> Option<Limit> {
        self.limit
    }
}
