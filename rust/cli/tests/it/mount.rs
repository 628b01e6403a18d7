//! A FUSE mount of `tests/fuse/slowfs.c`, which counts the reads that reach it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

static SERVER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let server = Path::new(env!("CARGO_TARGET_TMPDIR")).join("slowfs");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fuse/slowfs.c");
    let script = r#"pkg-config --exists 'fuse3 >= 3.12' || exit 77; cc -O2 "$0" $(pkg-config --cflags --libs fuse3) -o "$1""#;
    let code = Command::new("sh").args(["-c", script, source]).arg(&server).status().unwrap().code();
    assert!(matches!(code, Some(0 | 77)), "slowfs does not compile");
    (code == Some(0)).then_some(server)
});

pub struct Mount {
    server: Child,
    folder: TempDir,
}

impl Mount {
    /// `None`, with a message, where FUSE cannot be had.
    pub fn of(source: &Path, options: &str) -> Option<Self> {
        let mount = Self::start(source, options);
        if mount.is_none() {
            skip("it needs /dev/fuse, fuse3 and libfuse3-dev");
        }
        mount
    }

    fn start(source: &Path, options: &str) -> Option<Self> {
        let folder = TempDir::new().unwrap();
        let (point, log) = (folder.path().join("mount"), folder.path().join("log"));
        fs::create_dir(&point).unwrap();
        let options = format!("-osource={},log={},{options}", source.display(), log.display());
        let server =
            Command::new(SERVER.as_ref()?).arg(options).arg(&point).stderr(Stdio::null()).spawn().unwrap();
        let mut mount = Self { server, folder };
        let device = |path: &Path| fs::metadata(path).unwrap().dev();
        while mount.server.try_wait().unwrap().is_none() {
            if device(&point) != device(mount.folder.path()) {
                return Some(mount);
            }
            sleep(Duration::from_millis(5));
        }
        None
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/mount/{name}", self.folder.path().display())
    }

    /// How many reads the server has answered, and their bytes.
    pub fn served(&self) -> (usize, u64) {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        let lengths = log.lines().filter_map(|line| line.split_once(' ')?.1.parse::<u64>().ok());
        (log.lines().count(), lengths.sum())
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.server.try_wait().unwrap().is_none() {
            signal(&self.server, libc::SIGTERM);
            self.server.wait().unwrap();
        }
    }
}

/// `child` must not have been waited for.
pub fn signal(child: &Child, signal: i32) {
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// Says why a test checks nothing here, past the capture of its output.
pub fn skip(reason: &str) {
    use std::io::Write;
    let line = format!("skipping {}: {reason}\n", std::thread::current().name().unwrap());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
