//! The source: a pod that does for a DaemonSet what srun does for a step. It hands the program to the other pods, and
//! passes on where their doors are. It serves only callers with the run's key, and only until its input closes.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::protocol::{MARK, VERSION};
use crate::random_bytes;

/// The variables of a pod's environment.
pub(crate) const POD_ADDRESS: &str = "RAILCHECK_POD_ADDRESS";
pub(crate) const NODE_NAME: &str = "RAILCHECK_NODE_NAME";
pub(crate) const RUN_KEY: &str = "RAILCHECK_RUN_KEY";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: u64 = 1024;

/// The source's first words. It has no `Debug`, so that the key stays out of the log.
#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pub address: SocketAddr,
    pub key: String,
    /// Of the program. A pod runs nothing else.
    pub sha256: String,
}

pub fn serve() -> io::Result<()> {
    crate::raise_file_limit();
    super::runtime()?.block_on(async {
        tokio::select! {
            served = listen() => served,
            () = super::input_closed() => Ok(()),
        }
    })
}

async fn listen() -> io::Result<()> {
    let address: IpAddr = env::var(POD_ADDRESS).unwrap_or_default().parse().map_err(io::Error::other)?;
    let (listener, file) = (TcpListener::bind((address, 0)).await?, env::current_exe()?);
    // The other pods have the same image, and need the same tool.
    let sum = Command::new("sha256sum").stdin(fs::File::open(&file)?).output()?.stdout;
    let sha256 = String::from_utf8_lossy(&sum).chars().take_while(char::is_ascii_hexdigit).collect();
    let offer = Offer { address: listener.local_addr()?, key: hex::encode(random_bytes::<16>()), sha256 };
    writeln!(io::stdout(), "{MARK}ready {VERSION}\n{MARK}{}", serde_json::to_string(&offer)?)?;
    let program: Arc<[u8]> = fs::read(file)?.into();
    loop {
        let ((stream, _), key, program) = (listener.accept().await?, offer.key.clone(), program.clone());
        tokio::spawn(async move {
            if let Ok(Some(door)) = answer(stream, &key, &program).await {
                // If the coordinator has gone, the input closes too.
                let _ = writeln!(io::stdout(), "{MARK}{door}");
            }
        });
    }
}

/// A request is one line. The key alone asks for the program; a door may follow it after a space.
async fn answer(mut stream: TcpStream, key: &str, program: &[u8]) -> io::Result<Option<String>> {
    let mut line = String::new();
    timeout(REQUEST_TIMEOUT, BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line)).await??;
    let (shown, door) = line.trim_end().split_once(' ').unwrap_or((line.trim_end(), ""));
    if !bool::from(shown.as_bytes().ct_eq(key.as_bytes())) {
        return Ok(None);
    }
    if door.is_empty() {
        return stream.write_all(program).await.map(|()| None);
    }
    Ok(Some(door.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the caller gets, and what the coordinator is told.
    async fn ask(request: &str) -> (String, Option<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        caller.write_all(request.as_bytes()).await.unwrap();
        let door = answer(listener.accept().await.unwrap().0, "key", b"program").await.unwrap();
        let mut reply = String::new();
        caller.read_to_string(&mut reply).await.unwrap();
        (reply, door)
    }

    #[tokio::test]
    async fn only_a_caller_with_the_key_is_served() {
        assert_eq!(ask("key\n").await, ("program".to_owned(), None));
        assert_eq!(ask("key a door\n").await, (String::new(), Some("a door".to_owned())));
        for request in ["\n", "ke\n", "other a door\n"] {
            assert_eq!(ask(request).await, (String::new(), None));
        }
    }
}
