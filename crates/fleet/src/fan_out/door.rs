//! A door: a task of a shared Slurm step or a pod of a DaemonSet, which starts its node's agent for whoever has the key.
//!
//! It makes its own keys, and tells them through srun's output or to the source. It listens only until its agent has
//! been started.

use std::env;
use std::fs::{DirEntry, File, Metadata};
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use railcheck_model::{Loss, LossCause};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::source::{NODE_NAME, RUN_KEY};
use crate::bootstrap::{Program, greet};
use crate::line::Line;
use crate::protocol::MARK;
use crate::random_bytes;

/// To connect and show the keys. A firewall that drops the connection costs this much.
const KNOCK_TIMEOUT: Duration = Duration::from_secs(5);
const START_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_KNOCKS: usize = 64;
/// No broadcast takes this long.
const STALE_AFTER: Duration = Duration::from_secs(600);

type Key = [u8; 16];

/// It has no `Debug`, so that its keys stay out of the log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Door {
    pub(crate) node: String,
    address: SocketAddr,
    /// The caller shows this one, and the door then the other.
    callers_key: Key,
    doors_key: Key,
}

impl Door {
    async fn open(node: String, address: IpAddr) -> io::Result<(Self, TcpListener)> {
        let listener = TcpListener::bind((address, 0)).await?;
        let address = listener.local_addr()?;
        Ok((Self { node, address, callers_key: random_bytes(), doors_key: random_bytes() }, listener))
    }

    pub(super) async fn enter(&self, program: Program) -> Result<Line, Loss> {
        let failed = |why: String| Loss::new(LossCause::DidNotStart, format!("its task at {}: {why}", self.address));
        let knocked = timeout(KNOCK_TIMEOUT, self.knock(program)).await.unwrap_or_else(|late| Err(late.into()));
        let (output, mut input) = knocked.map_err(|error| failed(error.to_string()))?.into_split();
        let mut output = BufReader::new(output);
        greet(&mut input, &mut output, None, START_TIMEOUT).await.map_err(|_| failed("no greeting".to_owned()))?;
        Ok(Line::over(input, output, None, Some("the task that started its agent".to_owned())))
    }

    async fn knock(&self, program: Program) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&[&self.callers_key[..], &[u8::from(program == Program::Relay)]].concat()).await?;
        expect(&mut stream, &self.doors_key).await?;
        Ok(stream)
    }

    async fn answer(&self, mut stream: TcpStream) -> io::Result<(TcpStream, Program)> {
        expect(&mut stream, &self.callers_key).await?;
        let program = if stream.read_u8().await? == 0 { Program::Agent } else { Program::Relay };
        stream.set_nodelay(true)?;
        stream.write_all(&self.doors_key).await?;
        Ok((stream, program))
    }

    /// Hands each caller with the key to `admit`, up to the one that asks for the agent.
    async fn wait(&self, listener: TcpListener, mut admit: impl FnMut(TcpStream, Program)) {
        let mut knocks = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if knocks.len() < MOST_KNOCKS => {
                    knocks.extend(accepted.ok().map(|(stream, _)| timeout(KNOCK_TIMEOUT, self.answer(stream))));
                }
                Some(answered) = knocks.next() => {
                    let Ok(Ok((stream, program))) = answered else { continue };
                    admit(stream, program);
                    if program == Program::Agent {
                        return;
                    }
                }
            }
        }
    }
}

async fn expect(stream: &mut TcpStream, key: &Key) -> io::Result<()> {
    let mut shown = Key::default();
    stream.read_exact(&mut shown).await?;
    if shown.ct_eq(key).into() { Ok(()) } else { Err(io::Error::other("the wrong key")) }
}

/// Ends when its agent has, when its input closes, or when Slurm ends the job. It then removes `copy`, its own file.
pub fn serve(copy: &Path) -> io::Result<()> {
    remove_stale_copies(copy, Timestamp::now() - STALE_AFTER);
    let served = super::runtime()?.block_on(async {
        let mut terminated = signal(SignalKind::terminate())?;
        tokio::select! {
            served = serve_as_task() => served,
            () = super::input_closed() => Ok(()),
            _ = terminated.recv() => Ok(()),
        }
    });
    // Nodes may share the folder.
    let _ = std::fs::remove_file(copy);
    served
}

/// A run that is stopped during the broadcast leaves its copies, whose names differ from this one in the run's id.
fn remove_stale_copies(copy: &Path, before: Timestamp) {
    let is_stale = |entry: &DirEntry| {
        let has_the_name = entry.file_name().as_encoded_bytes().starts_with(b"railcheck-agent-")
            && entry.path().as_os_str().len() == copy.as_os_str().len();
        let is_old_and_own = |file: Metadata| {
            file.is_file() && file.uid() == rustix::process::geteuid().as_raw() && file.ctime() < before.as_second()
        };
        // A program that is running can't be opened for writing.
        has_the_name
            && entry.metadata().is_ok_and(is_old_and_own)
            && File::options().write(true).open(entry.path()).is_ok()
    };
    let entries = copy.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    entries.filter(is_stale).for_each(|entry| drop(std::fs::remove_file(entry.path())));
}

async fn serve_as_task() -> io::Result<()> {
    let node = env::var("SLURMD_NODENAME").unwrap_or_else(|_| crate::local_name());
    // The coordinator waits for a line from each task.
    let Some(address) = address_towards_srun() else { return writeln!(io::stdout(), "{MARK}no address") };
    let (door, listener) = Door::open(node, address).await?;
    writeln!(io::stdout(), "{MARK}{}", serde_json::to_string(&door)?)?;
    start_programs(&door, listener).await
}

/// Ends when its agent has, or with its pod.
pub fn serve_in_pod(source: SocketAddr) -> io::Result<()> {
    let [node, key] = [NODE_NAME, RUN_KEY].map(|name| env::var(name).map_err(io::Error::other));
    super::runtime()?.block_on(async {
        let mut source = TcpStream::connect(source).await?;
        let (door, listener) = Door::open(node?, source.local_addr()?.ip()).await?;
        source.write_all(format!("{} {}\n", key?, serde_json::to_string(&door)?).as_bytes()).await?;
        drop(source);
        start_programs(&door, listener).await
    })
}

async fn start_programs(door: &Door, listener: TcpListener) -> io::Result<()> {
    let mut running = JoinSet::new();
    door.wait(listener, |stream, program| drop(running.spawn(run(stream, program)))).await;
    running.join_all().await.into_iter().collect()
}

/// None for a loopback address, which on a relay would lead to some other program.
fn address_towards_srun() -> Option<IpAddr> {
    let srun: IpAddr = env::var("SLURM_LAUNCH_NODE_IPADDR").ok()?.parse().ok()?;
    let socket = UdpSocket::bind(if srun.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    // This only looks up the route, so any port serves.
    socket.connect((srun, 1)).ok()?;
    Some(socket.local_addr().ok()?.ip()).filter(|address| !address.is_loopback())
}

/// As the start-up script does, it tells how the program ended.
async fn run(stream: TcpStream, program: Program) -> io::Result<()> {
    let mut stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    let mut command = Command::new(env::current_exe()?);
    command.arg(program.command()).stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream.try_clone()?));
    let status = command.kill_on_drop(true).status().await?;
    // The caller may have gone.
    let _ = writeln!(
        stream,
        "\n{MARK}exited {}",
        status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_copies_that_do_not_run_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let files =
            ["railcheck-agent-1", "railcheck-agent-2", "railcheck-agent-old"].map(|name| folder.path().join(name));
        for file in &files {
            assert!(std::process::Command::new("cp").arg("/bin/sleep").arg(file).status().unwrap().success());
        }
        let mut running = std::process::Command::new(&files[0]).arg("60").spawn().unwrap();
        let left = [Timestamp::now() - STALE_AFTER, Timestamp::now() + STALE_AFTER].map(|before| {
            remove_stale_copies(&files[0], before);
            files.each_ref().map(|file| file.exists())
        });
        running.kill().and_then(|()| running.wait()).unwrap();
        assert_eq!(left, [[true; 3], [true, false, true]]);
    }

    #[tokio::test]
    async fn only_the_key_opens_a_door_and_nothing_listens_once_the_agent_is_in() {
        let (door, listener) = Door::open("n1".to_owned(), [127, 0, 0, 1].into()).await.unwrap();
        let mut admitted = Vec::new();
        let callers = async {
            let _silent = TcpStream::connect(door.address).await.unwrap();
            assert!(Door { callers_key: [0; 16], ..door.clone() }.knock(Program::Agent).await.is_err());
            let at_another_door = Door { doors_key: [0; 16], ..door.clone() }.knock(Program::Relay).await;
            assert_eq!(at_another_door.unwrap_err().to_string(), "the wrong key");
            door.knock(Program::Agent).await.unwrap();
        };
        tokio::join!(door.wait(listener, |_, program| admitted.push(program)), callers);
        assert_eq!(admitted, [Program::Relay, Program::Agent]);
        assert_eq!(door.knock(Program::Agent).await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    }
}
