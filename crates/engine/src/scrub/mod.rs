//! Taking secrets, and on request all that identifies a site, out of what goes to a vendor.
//!
//! Wherever it can, it keeps what is known to be safe rather than look for what is not: variables, the parts of a
//! path, a mount's options and the kernel's lines each have a list.

mod addresses;
mod evidence;
mod files;
mod known;
mod names;
mod redactor;
mod vocabulary;

use railcheck_collect::Secrets;

use crate::Run;
use known::Known;
use redactor::Redactor;

pub(crate) struct Scrubber {
    secrets: Secrets,
    /// None unless names, folders and addresses are to be replaced.
    redactor: Option<Redactor>,
}

impl Scrubber {
    /// What it learns from one node's files it takes out of every node's.
    pub(crate) fn new(run: &Run, redact: bool) -> Self {
        let mut secrets = Secrets::default();
        for (_, _, text) in run.attachments.iter().filter(|(_, name, _)| name == files::ENVIRONMENT) {
            for (name, value) in files::variables(text) {
                secrets.learn_variable(name, value);
            }
        }
        Self { secrets, redactor: redact.then(|| Redactor::new(&Known::of(run))) }
    }

    /// Each stand-in with what it stands for, one a line. None unless names were replaced.
    pub(crate) fn key(&self) -> Option<String> {
        let redactor = self.redactor.as_ref()?;
        let mut pairs: Vec<(String, String)> = redactor.names.key().chain(redactor.addresses.key.clone()).collect();
        pairs.sort();
        let lines =
            pairs.iter().map(|(stand_in, real)| format!("{stand_in}\t{}\n", real.replace(char::is_control, " ")));
        Some(lines.fold("# In the bundle\tHere. Do not send this file.\n".to_owned(), |text, line| text + &line))
    }

    pub(crate) fn node(&mut self, name: &str) -> String {
        match &mut self.redactor {
            Some(redactor) => redactor.names.host(name),
            None => name.to_owned(),
        }
    }
}
