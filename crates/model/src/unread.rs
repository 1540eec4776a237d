//! Input that no reader understood and that could hold a fault.

use serde::{Deserialize, Serialize};

use crate::{Origin, named_enum};

/// All of one file that went unread for one cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unread {
    pub kind: UnreadKind,
    /// Why it was not read, as a clause for the user.
    pub cause: String,
    /// The first of the lines.
    pub origin: Origin,
    /// How many lines, outputs or items there were.
    pub count: u64,
    /// The first few lines. A whole file has none, and neither has what is past a limit.
    pub quotes: Vec<String>,
}

named_enum! {
    UnreadKind {
        /// Errors or warnings of a program or of the kernel.
        Messages = "messages",
        /// A table of figures, or counters of errors.
        Figures = "figures",
        /// A reading that looks wrong, though the output does not say why.
        Reading = "reading",
        /// A known tool's output that gave no result, or a part of it that is damaged.
        Output = "output",
        /// Figures that can be read in more than one way.
        Ambiguous = "ambiguous",
        /// A file that is binary or damaged.
        File = "file",
        PastLimit = "past-limit",
    }
}
