//! From a request to its reply.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use serde_json::json;
use tiny_http::{Method, Request};

use super::guard::Guard;
use super::publish::publish;
use super::reply::Reply;
use crate::model::{ConsumerError, Stopped};
use crate::protocol::http::parameter;
use crate::server::Handle;

/// A loop that takes longer than this to answer counts as stuck.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_LANES: usize = 100;

const PLAIN: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Debug)]
pub(super) struct Api {
    pub guard: Guard,
    pub handle: Handle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Metrics,
    Health,
    Ready,
    Lanes,
    Snapshot,
    Consumers,
    RemoveConsumer,
    Publish,
}

struct Query<'a>(&'a str);

impl Api {
    pub fn answer(&self, request: &mut Request) -> Reply {
        self.route(request).unwrap_or_else(|refusal| refusal)
    }

    fn route(&self, request: &mut Request) -> Result<Reply, Reply> {
        let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let (route, query) = (Route::of(request.method(), path)?, Query(query));
        if !matches!(route, Route::Metrics | Route::Health | Route::Ready) {
            self.guard.admit(request)?;
        }
        let snapshot = || Ok::<_, Reply>(self.handle.snapshot(query.number("limit")?.unwrap_or(DEFAULT_LANES))?);
        Ok(match route {
            Route::Metrics => Reply::text(200, PROMETHEUS, self.handle.metrics()?),
            Route::Health | Route::Ready => match self.handle.health(HEALTH_TIMEOUT) {
                None => Reply::text(503, PLAIN, "the loop does not answer\n"),
                Some(false) if route == Route::Ready => Reply::text(503, PLAIN, "draining, or without Redis\n"),
                Some(_) => Reply::text(200, PLAIN, "ok\n"),
            },
            Route::Lanes => {
                let snapshot = snapshot()?;
                let total: u64 = snapshot.topics.iter().map(|topic| topic.lanes).sum();
                Reply::json(200, &json!({ "total": total, "lanes": snapshot.lanes }))
            }
            Route::Snapshot => Reply::json(200, &snapshot()?),
            Route::Consumers => {
                let limit = query.number("limit")?.unwrap_or(usize::MAX);
                let all = self.handle.consumers()?;
                Reply::json(200, &json!({ "total": all.len(), "consumers": all[..limit.min(all.len())] }))
            }
            Route::RemoveConsumer => self.remove_consumer(&query)?,
            Route::Publish => {
                let wait_ms: u32 = query.number("waitMs")?.unwrap_or(0);
                publish(&self.handle, request, Duration::from_millis(wait_ms.into()))?
            }
        })
    }

    fn remove_consumer(&self, query: &Query<'_>) -> Result<Reply, Reply> {
        let (namespace, topic, name) = (query.text("namespace")?, query.text("topic")?, query.text("consumer")?);
        let principal = parameter(query.0, "principal").filter(|principal| !principal.is_empty());
        Ok(if self.handle.remove_consumer(&namespace, &topic, principal.as_deref(), &name)? {
            Reply::json(200, &json!({ "removed": true }))
        } else {
            Reply::error(404, "NOT_FOUND", "no consumer has this namespace, topic, principal and name")
        })
    }
}

impl Route {
    fn of(method: &Method, path: &str) -> Result<Route, Reply> {
        let (route, allow) = match (path.trim_end_matches('/'), method) {
            ("/publish", Method::Post) => return Ok(Route::Publish),
            ("/consumers", Method::Delete) => return Ok(Route::RemoveConsumer),
            ("/publish", _) => (None, "POST"),
            ("/consumers", _) => (Some(Route::Consumers), "GET, HEAD, DELETE"),
            ("/metrics", _) => (Some(Route::Metrics), "GET, HEAD"),
            ("/healthz", _) => (Some(Route::Health), "GET, HEAD"),
            ("/readyz", _) => (Some(Route::Ready), "GET, HEAD"),
            ("/lanes", _) => (Some(Route::Lanes), "GET, HEAD"),
            ("/snapshot", _) => (Some(Route::Snapshot), "GET, HEAD"),
            _ => {
                let paths = "the paths are /metrics, /healthz, /readyz, /lanes, /snapshot, /consumers and /publish";
                return Err(Reply::error(404, "NOT_FOUND", paths));
            }
        };
        route.filter(|_| matches!(method, Method::Get | Method::Head)).ok_or_else(|| {
            Reply::error(405, "BAD_REQUEST", format_args!("this path takes {allow}")).with_header("Allow", allow)
        })
    }
}

impl Query<'_> {
    fn text(&self, name: &str) -> Result<Cow<'_, str>, Reply> {
        parameter(self.0, name).ok_or_else(|| Reply::bad_request(format_args!("the query needs {name}")))
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Reply> {
        let number = parameter(self.0, name).map(|text| text.parse()).transpose();
        number.map_err(|_| Reply::bad_request(format_args!("{name} must be a whole number from 0 to {}", u32::MAX)))
    }
}

impl From<Stopped> for Reply {
    fn from(stopped: Stopped) -> Reply {
        Reply::error(503, "UNAVAILABLE", stopped)
    }
}

impl From<ConsumerError> for Reply {
    fn from(error: ConsumerError) -> Reply {
        Reply::error(503, "UNAVAILABLE", error)
    }
}
