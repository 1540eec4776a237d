//! The options of a run, defined once for the command line, the console's forms, the API and its OpenAPI document.
//!
//! A [`Flag`] turns its value into part of a [`Draft`] of the request. A [`Command`] lists the flags that it takes, and
//! a [`Form`] those of them that the web may set. Scripts depend on all three: add to them, but change nothing that
//! was released.

mod command;
mod draft;
mod error;
mod field;
mod flag;
pub mod flags;
mod form;
mod test_kinds;
mod time;
mod value;

pub use command::Command;
pub use draft::Draft;
pub use error::OptionError;
pub use field::Field;
pub use flag::{Flag, Group};
pub use form::Form;
pub use time::time_span;
pub use value::{InvalidValue, Kind};
