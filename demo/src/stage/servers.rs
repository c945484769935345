//! The feed server and the control server.

use std::path::Path;

use streamfence::config::ManagementPort;
use streamfence::{Server, ServerBuilder, StartError};

use crate::scenario::{OPEN_TOPICS, Scenario, Side};

/// So long that a client which a person leaves stalled or cut off is still there when they wake it.
const A_DAY_MS: u64 = 24 * 3_600_000;

/// A server's two ports. 0 asks for a free one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ports {
    pub clients: u16,
    pub management: u16,
}

impl Ports {
    pub fn of(server: &Server) -> Ports {
        let management = server.management_addr().map_or(0, |address| address.port());
        Ports { clients: server.local_addr().port(), management }
    }

    pub fn url(self, side: Side) -> String {
        format!("http://127.0.0.1:{}{}", self.clients, side.namespace())
    }
}

/// Starts one server, on free ports in place of any that are taken.
pub fn start(scenario: &Scenario, side: Side, wanted: Ports, directory: &Path) -> Result<Server, StartError> {
    let attempt = |clients, management| {
        let management = if management == 0 { ManagementPort::Auto } else { ManagementPort::Fixed(management) };
        builder(scenario, side, directory).port(clients).management_port(management).start()
    };
    for (clients, management) in [(wanted.clients, wanted.management), (0, wanted.management), (wanted.clients, 0)] {
        match attempt(clients, management) {
            Err(StartError::Bind { .. }) => {}
            outcome => return outcome,
        }
    }
    attempt(0, 0)
}

fn builder(scenario: &Scenario, side: Side, directory: &Path) -> ServerBuilder {
    let builder = Server::builder()
        .host("127.0.0.1")
        .spill_root_path(directory)
        .ping_timeout_ms(A_DAY_MS)
        .resume_window_ms(A_DAY_MS)
        .shutdown_drain_ms(0);
    let topics = scenario.topics.iter().chain(&OPEN_TOPICS).filter(|topic| topic.side == side);
    topics.fold(builder, |builder, topic| builder.namespace(topic.declare()))
}
