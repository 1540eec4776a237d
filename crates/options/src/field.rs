//! How a flag looks on the console's forms.

#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub label: &'static str,
    /// It is shown while the field is empty.
    pub placeholder: &'static str,
    /// Values and their titles, if the field is a menu. An empty value leaves the flag out.
    pub menu: &'static [(&'static str, &'static str)],
    /// It stands under "More options".
    pub is_advanced: bool,
}

impl Field {
    pub(crate) const fn new(label: &'static str) -> Self {
        Self { label, placeholder: "", menu: &[], is_advanced: false }
    }

    pub(crate) const fn text(label: &'static str, placeholder: &'static str) -> Self {
        Self { label, placeholder, menu: &[], is_advanced: false }
    }

    pub(crate) const fn menu(label: &'static str, menu: &'static [(&'static str, &'static str)]) -> Self {
        Self { label, placeholder: "", menu, is_advanced: false }
    }

    pub(crate) const fn advanced(self) -> Self {
        Self { is_advanced: true, ..self }
    }
}
