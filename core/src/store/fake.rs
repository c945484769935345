//! A disk in memory that can fill up, fail, rot and lose power.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::disk::{Disk, DiskFile, Entry, Lock};

/// Clones share one disk.
#[derive(Clone, Default)]
pub(crate) struct FakeDisk(Arc<Mutex<State>>);

/// What goes wrong, until it is set otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Faults {
    /// The most bytes that all files hold together. A write that passes it is cut short.
    pub capacity: Option<usize>,
    pub reads: bool,
    pub writes: bool,
    pub syncs: bool,
    /// How many more changes and syncs succeed before all of them fail, as if the machine had stopped there.
    pub fuse: Option<u32>,
}

#[derive(Default)]
struct State {
    faults: Faults,
    dirs: BTreeSet<PathBuf>,
    /// Indices into `inodes`.
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    inodes: Vec<Inode>,
    locks: BTreeSet<PathBuf>,
    syncs: usize,
}

#[derive(Default)]
struct Inode {
    bytes: Vec<u8>,
    synced: Vec<u8>,
}

struct FakeFile(FakeDisk, usize);

struct FakeLock(FakeDisk, PathBuf);

/// The unit in which unsynced writes reach the disk, or do not.
const SECTOR: usize = 64;

impl FakeDisk {
    pub fn set_faults(&self, faults: Faults) {
        self.state().faults = faults;
    }

    /// Every file, with its size.
    pub fn files(&self) -> BTreeMap<PathBuf, usize> {
        let state = self.state();
        state.names.iter().map(|(path, inode)| (path.clone(), state.inodes[*inode].bytes.len())).collect()
    }

    /// How many times a file has been synced.
    pub fn syncs(&self) -> usize {
        self.state().syncs
    }

    /// Flips the bits of one byte.
    pub fn damage(&self, path: &Path, offset: usize) {
        let mut state = self.state();
        let index = state.names[path];
        let inode = &mut state.inodes[index];
        inode.bytes[offset] ^= 0xff;
        inode.synced.get_mut(offset).into_iter().for_each(|byte| *byte ^= 0xff);
    }

    /// The disk that the machine finds after a power cut: each unsynced name and sector is there or not, by chance.
    pub fn power_cut(&self, random: &mut fastrand::Rng) -> FakeDisk {
        let state = self.state();
        let mut after = State { dirs: state.dirs.clone(), ..State::default() };
        for path in state.names.keys().chain(state.synced_names.keys()).collect::<BTreeSet<_>>() {
            let names = if random.bool() { &state.names } else { &state.synced_names };
            let Some(Inode { bytes, synced }) = names.get(path).map(|inode| &state.inodes[*inode]) else { continue };
            let mut kept = synced.clone();
            kept.resize(random.usize(bytes.len().min(synced.len())..=bytes.len().max(synced.len())), 0);
            for (old, new) in kept.chunks_mut(SECTOR).zip(bytes.chunks(SECTOR)).filter(|_| random.u8(..4) > 0) {
                old.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
            }
            after.names.insert(path.clone(), after.inodes.len());
            after.inodes.push(Inode { bytes: kept.clone(), synced: kept });
        }
        after.synced_names = after.names.clone();
        FakeDisk(Arc::new(Mutex::new(after)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// The state, for an operation that fails if `fault` is set or the fuse has run out.
    fn change(&self, fault: fn(&Faults) -> bool) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if fault(&state.faults) || state.faults.fuse == Some(0) {
            return Err(io::Error::other("the disk failed"));
        }
        state.faults.fuse = state.faults.fuse.map(|left| left - 1);
        Ok(state)
    }
}

impl Disk for FakeDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        if let Some(inode) = self.state().names.get(path) {
            return Ok(Box::new(FakeFile(self.clone(), *inode)));
        }
        if !create || !path.parent().is_some_and(|dir| self.state().dirs.contains(dir)) {
            return Err(ErrorKind::NotFound.into());
        }
        let mut state = self.change(|faults| faults.writes)?;
        let inode = state.inodes.len();
        state.inodes.push(Inode::default());
        state.names.insert(path.to_owned(), inode);
        Ok(Box::new(FakeFile(self.clone(), inode)))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.change(|_| false)?.names.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.change(|faults| faults.writes)?;
        let inode = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), inode);
        Ok(())
    }

    fn create_dirs(&self, path: &Path) -> io::Result<()> {
        self.change(|faults| faults.writes)?.dirs.extend(path.ancestors().map(Path::to_owned));
        Ok(())
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        if !self.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.state().dirs.remove(path);
        Ok(())
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.change(|faults| faults.syncs)?;
        state.synced_names.retain(|name, _| name.parent() != Some(path));
        let inside = state.names.iter().filter(|(name, _)| name.parent() == Some(path));
        state.synced_names.extend(inside.map(|(name, inode)| (name.clone(), *inode)));
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let state = self.state();
        if !state.dirs.contains(path) {
            return Err(ErrorKind::NotFound.into());
        }
        let all = state.dirs.iter().map(|dir| (dir, true)).chain(state.names.keys().map(|file| (file, false)));
        let inside = all.filter(|(name, _)| name.parent() == Some(path));
        Ok(inside
            .filter_map(|(name, is_dir)| Some(Entry { name: name.file_name()?.to_str()?.into(), is_dir }))
            .collect())
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        if !self.state().locks.insert(path.to_owned()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(FakeLock(self.clone(), path.to_owned())))
    }
}

impl Drop for FakeLock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.0.0.lock() {
            state.locks.remove(&self.1);
        }
    }
}

impl DiskFile for FakeFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.state().inodes[self.1].bytes.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let state = self.0.state();
        if state.faults.reads {
            return Err(io::Error::other("the disk failed"));
        }
        let range = offset as usize..offset as usize + buffer.len();
        buffer.copy_from_slice(state.inodes[self.1].bytes.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.0.change(|faults| faults.writes)?;
        let used = || state.names.values().map(|inode| state.inodes[*inode].bytes.len()).sum::<usize>();
        let free = state.faults.capacity.map_or(usize::MAX, |capacity| capacity.saturating_sub(used()));
        let (file, start) = (&mut state.inodes[self.1].bytes, offset as usize);
        let end = (start + bytes.len()).min(file.len().saturating_add(free)).max(start);
        file.resize(file.len().max(end), 0);
        file[start..end].copy_from_slice(&bytes[..end - start]);
        if end - start < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.change(|faults| faults.writes)?.inodes[self.1].bytes.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.change(|faults| faults.syncs)?;
        state.syncs += 1;
        let inode = &mut state.inodes[self.1];
        inode.synced.clone_from(&inode.bytes);
        Ok(())
    }
}
