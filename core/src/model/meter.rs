//! Counting the memory that buffers pin, for as long as they live.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sum of its live charges.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Arc<AtomicU64>);

impl Meter {
    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { meter: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }

    pub fn total(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Bytes on a meter, until it is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    meter: Meter,
    bytes: u64,
}

impl Charge {
    pub fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes as u64);
        if before != self.bytes {
            self.meter.0.fetch_add(self.bytes.wrapping_sub(before), Relaxed);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Bytes that are ready to write, and may be shared by many connections.
#[derive(Debug)]
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// For a batch: where each message starts, and then where the last one ends.
    pub bounds: Vec<usize>,
    _charge: Charge,
}

impl Encoded {
    pub fn new(bytes: Vec<u8>, bounds: Vec<usize>, meter: &Meter) -> Arc<Encoded> {
        let _charge = meter.charge(bytes.capacity() + size_of_val(&*bounds));
        Arc::new(Encoded { bytes, bounds, _charge })
    }
}
