//! The spill directories: where a segment lives, who may use it, and what is cleared away.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::SegmentId;
use crate::store::disk::{Disk, LOCK_FILE, Lock, claim};
use crate::store::names::{escape, segment_name, segment_number};

const EXTENSION: &str = "spill";

/// The locked directories of the spilling namespaces. They are cleared when taken and again when dropped.
pub(super) struct Dirs {
    disk: Arc<dyn Disk>,
    root: PathBuf,
    made_root: bool,
    locks: BTreeMap<PathBuf, Lock>,
    /// Keyed, so that clients cannot choose two long topic names that share a directory.
    hasher: RandomState,
}

impl Dirs {
    pub fn claim<'a>(
        disk: Arc<dyn Disk>,
        root: &Path,
        namespaces: impl IntoIterator<Item = &'a str>,
    ) -> Result<Dirs, String> {
        // The host program may change its working directory later.
        let root = std::path::absolute(root).map_err(|error| format!("cannot use spillRootPath {root:?}: {error}"))?;
        let made_root = disk.list(&root).is_err();
        let mut dirs = Dirs { disk, root, made_root, locks: BTreeMap::new(), hasher: RandomState::new() };
        for namespace in namespaces {
            let dir = dirs.namespace(namespace);
            if !dirs.locks.contains_key(&dir) {
                dirs.locks.insert(dir.clone(), claim(&*dirs.disk, &dir, "spillRootPath")?);
                dirs.clear(&dir).map_err(|error| format!("cannot clear {}: {error}", dir.display()))?;
            }
        }
        Ok(dirs)
    }

    pub fn path(&self, segment: &SegmentId) -> PathBuf {
        let topic = escape(&segment.log.topic, |topic| self.hasher.hash_one(topic));
        self.namespace(&segment.log.namespace).join(topic).join(segment_name(segment.number, EXTENSION))
    }

    fn namespace(&self, path: &str) -> PathBuf {
        // Every server must arrive at the same name here, for the lock to keep them apart.
        self.root.join(escape(path.strip_prefix('/').unwrap_or(path), |path| crc32fast::hash(path.as_bytes()).into()))
    }

    /// Deletes a namespace's segments, and the directories that held nothing else.
    fn clear(&self, namespace: &Path) -> io::Result<()> {
        for topic in self.disk.list(namespace)?.into_iter().filter(|entry| entry.is_dir) {
            let dir = namespace.join(topic.name);
            // A directory that we cannot read is not one that we made.
            for entry in self.disk.list(&dir).unwrap_or_default() {
                if !entry.is_dir && segment_number(&entry.name, EXTENSION).is_some() {
                    self.disk.remove_file(&dir.join(entry.name))?;
                }
            }
            let _ = self.disk.remove_dir(&dir);
        }
        Ok(())
    }
}

impl Drop for Dirs {
    fn drop(&mut self) {
        for (dir, lock) in std::mem::take(&mut self.locks) {
            if let Err(error) = self.clear(&dir) {
                log::warn!("cannot clear {}: {error}", dir.display());
            }
            let _ = self.disk.remove_file(&dir.join(LOCK_FILE));
            drop(lock);
            let _ = self.disk.remove_dir(&dir);
        }
        if self.made_root {
            let _ = self.disk.remove_dir(&self.root);
        }
    }
}
