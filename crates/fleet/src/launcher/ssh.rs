//! The system's OpenSSH, so the site's configuration, Kerberos and jump hosts all apply.

use std::time::Duration;

use railcheck_model::{Loss, LossCause};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::Transport;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SshSettings {
    /// These come first, and ssh keeps the first value that it gets for an option.
    pub arguments: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ssh {
    pub settings: SshSettings,
    pub connect_timeout: Duration,
}

impl Transport for Ssh {
    fn command(&self, node: &str, script: &str) -> Result<Command, Loss> {
        let mut command = Command::new("ssh");
        let connect_timeout = format!("ConnectTimeout={}", self.connect_timeout.as_secs().max(1));
        command.args(&self.settings.arguments).args(["-T", "-x", "-a"]);
        for option in ["BatchMode=yes", "ClearAllForwardings=yes", "ServerAliveInterval=15", &connect_timeout] {
            command.args(["-o", option]);
        }
        command.args(["--", node, script]);
        Ok(command)
    }

    /// Connecting, and twice as long again for authentication and login scripts.
    fn login_timeout(&self) -> Duration {
        self.connect_timeout * 3
    }

    fn explain(&self, errors: &str) -> Loss {
        explain_ssh(errors)
    }
}

/// Reads why ssh gave up from the end of its standard error. The start may be a banner that says anything.
fn explain_ssh(errors: &str) -> Loss {
    const SIGNS: [(&str, LossCause); 12] = [
        ("Could not resolve hostname", LossCause::UnknownName),
        ("Host key verification failed", LossCause::HostKey),
        ("Permission denied (", LossCause::KeyRefused),
        ("Too many authentication failures", LossCause::KeyRefused),
        ("Access denied", LossCause::KeyRefused),
        ("Connection refused", LossCause::ConnectionRefused),
        ("No route to host", LossCause::NoAnswer),
        ("Network is unreachable", LossCause::NoAnswer),
        ("Host is down", LossCause::NoAnswer),
        ("timed out", LossCause::NoAnswer),
        ("Connection reset", LossCause::DidNotStart),
        ("Connection closed", LossCause::DidNotStart),
    ];
    let last: Vec<&str> = errors.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(3).collect();
    let sign =
        |line: &&str| SIGNS.iter().find(|(sign, _)| line.contains(sign)).map(|(_, cause)| Loss::new(*cause, *line));
    // A bare "Connection closed" often follows the line that has the reason.
    let telling = last.iter().filter_map(sign).min_by_key(|loss| loss.cause == LossCause::DidNotStart);
    telling.unwrap_or_else(|| {
        Loss::new(LossCause::DidNotStart, *last.first().unwrap_or(&"ssh exited with no error message"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_telling_line_gives_the_cause() {
        let banner = "Idle sessions are timed out.\nalice@n1: Permission denied (publickey).\r\n";
        assert_eq!(explain_ssh(banner), Loss::new(LossCause::KeyRefused, "alice@n1: Permission denied (publickey)."));
        let no_job =
            "Access denied by pam_slurm_adopt: you have no active jobs\nConnection closed by 10.0.0.1 port 22\n";
        assert_eq!(explain_ssh(no_job).cause, LossCause::KeyRefused);
        assert_eq!(explain_ssh("").cause, LossCause::DidNotStart);
    }
}
