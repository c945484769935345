//! The feed server and the control server, or the two nodes of a cluster.

use std::net::TcpListener;
use std::time::Duration;

use redis::Commands;
use streamfence::config::{ClusterSpec, ManagementPort, Secret};
use streamfence::{Handle, Server};
use tempfile::TempDir;

use crate::Error;
use crate::scenario::{OPEN_TOPICS, Scenario, Side};

const HOST: &str = "127.0.0.1";
/// So long that a client which a person leaves stalled or cut off is still there when they wake it.
const A_DAY_MS: u64 = 24 * 3_600_000;
const REDIS_TIMEOUT: Duration = Duration::from_secs(3);

/// A server's two ports. 0 asks for a free one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ports {
    pub clients: u16,
    pub management: u16,
}

impl Ports {
    /// The URL of one side's namespace on this server.
    pub fn url(self, side: Side) -> String {
        format!("http://{HOST}:{}{}", self.clients, side.namespace())
    }
}

/// Dropping this stops both servers, and deletes their files and their keys in Redis.
#[derive(Debug)]
pub struct Servers {
    pub ports: [Ports; 2],
    scenario: &'static Scenario,
    running: [Option<Server>; 2],
    keys: Option<Keys>,
    spill: TempDir,
}

impl Servers {
    /// Uses free ports in place of any that are taken.
    pub fn start(scenario: &'static Scenario, ports: [Ports; 2], redis: Option<&Secret>) -> Result<Servers, Error> {
        let spill = tempfile::Builder::new().prefix("streamfence-demo-").tempdir()?;
        let prefix = spill.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let keys = redis.filter(|_| scenario.is_clustered()).map(|url| Keys::claim(url, prefix)).transpose()?;
        let mut servers = Servers { ports, scenario, running: [None, None], keys, spill };
        Side::BOTH.into_iter().try_for_each(|side| servers.run(side))?;
        Ok(servers)
    }

    /// Starts one server, unless it is running.
    pub fn run(&mut self, side: Side) -> Result<(), Error> {
        let (ports, slot) = (&mut self.ports[side as usize], &mut self.running[side as usize]);
        if slot.is_some() {
            return Ok(());
        }
        let management = if_free(ports.management).map_or(ManagementPort::Auto, ManagementPort::Fixed);
        let mut builder = Server::builder()
            .host(HOST)
            .port(if_free(ports.clients).unwrap_or(0))
            .management_port(management)
            .spill_root_path(self.spill.path().join(format!("{side:?}")))
            .ping_timeout_ms(A_DAY_MS)
            .resume_window_ms(A_DAY_MS)
            .shutdown_drain_ms(0);
        if let Some(Keys { url, prefix }) = &self.keys {
            builder = builder.cluster(ClusterSpec::new(url.clone()).key_prefix(prefix));
        }
        let topics = self.scenario.topics.iter().chain(&OPEN_TOPICS);
        for topic in topics.filter(|topic| topic.side == side || self.keys.is_some()) {
            builder = builder.namespace(topic.declare());
        }
        let server = slot.insert(builder.start()?);
        ports.clients = server.local_addr().port();
        ports.management = server.management_addr().map_or(0, |address| address.port());
        Ok(())
    }

    pub fn stop(&mut self, side: Side) {
        self.running[side as usize] = None;
    }

    pub fn get(&self, side: Side) -> Option<&Server> {
        self.running[side as usize].as_ref()
    }

    /// Where to publish the topics of each side. In a cluster that is the first node, which never stops.
    pub fn publishers(&self) -> Vec<Handle> {
        let server = |side| self.get(if self.keys.is_some() { Side::Feed } else { side });
        Side::BOTH.into_iter().filter_map(server).map(Server::handle).collect()
    }
}

fn if_free(port: u16) -> Option<u16> {
    (port != 0 && TcpListener::bind((HOST, port)).is_ok()).then_some(port)
}

/// This run's keys in the user's Redis, which would otherwise outlive it.
#[derive(Debug)]
struct Keys {
    url: Secret,
    prefix: String,
}

impl Keys {
    /// A node would wait for an absent Redis, but a person wants to be told.
    fn claim(url: &Secret, prefix: String) -> Result<Keys, Error> {
        connect(url).map_err(|error| format!("cannot use the Redis given by --redis: {error}"))?;
        Ok(Keys { url: url.clone(), prefix })
    }

    fn delete(&self) -> redis::RedisResult<()> {
        let mut redis = connect(&self.url)?;
        let keys: Vec<Vec<u8>> = redis.scan_match(format!("{}:*", self.prefix))?.collect::<Result<_, _>>()?;
        keys.into_iter().try_for_each(|key| redis.del(key))
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        // If Redis has gone, the demo is already ending with an error that says so.
        let _ = self.delete();
    }
}

fn connect(url: &Secret) -> redis::RedisResult<redis::Connection> {
    let mut connection = redis::Client::open(url.expose())?.get_connection_with_timeout(REDIS_TIMEOUT)?;
    connection.set_read_timeout(Some(REDIS_TIMEOUT))?;
    connection.ping::<()>()?;
    Ok(connection)
}
