//! Several nodes on a real Redis, which each test starts for itself on loopback.

#[path = "../durable/consumers.rs"]
mod consumers;
mod failures;
#[path = "../durable/load.rs"]
mod load;
mod redis;
mod security;
mod sharing;
#[path = "../durable/support.rs"]
mod support;

/// Makes a test of each case that holds wherever durable topics are kept.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        mod in_redis {
            $(#[test]
            #[ignore = "needs redis-server: run by make interop"]
            fn $case() {
                let redis = crate::redis::Redis::start(&[]);
                super::$case(&redis.home());
            })*
        }
    };
}
use cases;
