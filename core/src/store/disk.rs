//! The file operations that the logs need, behind a trait so that tests can make them fail.

use std::any::Any;
use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file system. Nothing is safe from a power cut until it is synced: a file's bytes by the file, its name by its
/// directory.
pub(crate) trait Disk: Send + Sync {
    /// Opens a file for reading and writing.
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn create_dirs(&self, path: &Path) -> io::Result<()>;
    /// Fails unless the directory is empty.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// A directory's plain files and directories. Links are left out.
    fn list(&self, path: &Path) -> io::Result<Vec<Entry>>;
    /// Locks a file, which it creates, until the result is dropped. `WouldBlock` means that somebody else holds it.
    fn lock(&self, path: &Path) -> io::Result<Lock>;
}

pub(crate) trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    /// Fills the whole buffer.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// A failure may leave any part written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub(crate) type Lock = Box<dyn Any + Send>;

#[derive(Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub is_dir: bool,
}

/// The real file system. What it creates is private to the user.
pub(crate) struct OsDisk;

/// The files used last, kept open, so that thousands of topics need few descriptors.
pub(super) struct OpenFiles {
    pub disk: Arc<dyn Disk>,
    /// The most recent is first.
    files: VecDeque<(PathBuf, Box<dyn DiskFile>)>,
}

/// The name of the file by which a server holds a directory.
pub(super) const LOCK_FILE: &str = ".lock";
const MAX_OPEN_FILES: usize = 32;

/// Creates a directory and takes it for this server. `setting` is the key that chose it.
pub(super) fn claim(disk: &dyn Disk, dir: &Path, setting: &str) -> Result<Lock, String> {
    let attempt = || disk.create_dirs(dir).and_then(|()| disk.lock(&dir.join(LOCK_FILE)));
    // A server that is stopping may remove the directory between the two steps.
    let lock = attempt().or_else(|error| if error.kind() == ErrorKind::NotFound { attempt() } else { Err(error) });
    lock.map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => format!("another server is using {}: give each its own {setting}", dir.display()),
        _ => format!("cannot use {} for {setting}: {error}", dir.display()),
    })
}

impl OpenFiles {
    pub fn new(disk: Arc<dyn Disk>) -> OpenFiles {
        OpenFiles { disk, files: VecDeque::new() }
    }

    pub fn get(&mut self, path: &Path, create: bool) -> io::Result<&dyn DiskFile> {
        let entry = match self.take(path) {
            Some(entry) => entry,
            None => {
                self.files.truncate(MAX_OPEN_FILES - 1);
                (path.to_owned(), self.disk.open(path, create)?)
            }
        };
        self.files.push_front(entry);
        Ok(&*self.files[0].1)
    }

    pub fn close(&mut self, path: &Path) {
        self.take(path);
    }

    /// Deletes a file. One that is already gone is no error.
    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.close(path);
        self.disk
            .remove_file(path)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    fn take(&mut self, path: &Path) -> Option<(PathBuf, Box<dyn DiskFile>)> {
        let index = self.files.iter().position(|(open, _)| open.as_os_str() == path.as_os_str())?;
        self.files.remove(index)
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(open_private(path, create)?))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn create_dirs(&self, path: &Path) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // Windows cannot open a directory as a file, and journals names by itself.
        if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            if let (Ok(name), true) = (entry.file_name().into_string(), kind.is_dir() || kind.is_file()) {
                entries.push(Entry { name, is_dir: kind.is_dir() });
            }
        }
        Ok(entries)
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let file = open_private(path, true)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ErrorKind::WouldBlock.into(),
            TryLockError::Error(error) => error,
        })?;
        // The last holder may have deleted the file after we opened it, and then the lock excludes nobody.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Box::new(Unlock(file)))
    }
}

/// Unlocks outright, since closing would leave the lock with any child that the host program is just forking.
struct Unlock(File);

impl Drop for Unlock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }

    #[cfg(unix)]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(self, bytes, offset)
    }

    #[cfg(not(unix))]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut file = self;
        io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut file, buffer)
    }

    #[cfg(not(unix))]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self;
        io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
        io::Write::write_all(&mut file, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

fn open_private(path: &Path, create: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(create).truncate(false).open(path)
}
