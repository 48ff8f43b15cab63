//! Finds NVIDIA's libraries and headers, in a CUDA toolkit or in NVIDIA's pip wheels.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use libloading::Library;

/// The wheels that hold something, for CUDA 12 and for CUDA 13.
pub(super) type Wheels = [&'static str; 2];

pub(super) const COMPILER: Wheels = [
    "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12",
    "'nvidia-cuda-nvrtc==13.*' 'nvidia-cuda-runtime==13.*' 'nvidia-cuda-crt==13.*'",
];
pub(super) const BLAS: Wheels = ["nvidia-cublas-cu12", "'nvidia-cublas==13.*'"];
pub(super) const NCCL: Wheels = ["nvidia-nccl-cu12", "nvidia-nccl-cu13"];

pub(super) fn remedy(wheels: Wheels) -> String {
    format!("run `pip install {}`", wheels[usize::from(super::driver_version() > 12)])
}

/// The major versions of CUDA that the driver runs, newest first.
pub(super) fn versions() -> impl Iterator<Item = i32> {
    (12..=super::driver_version().min(13)).rev()
}

/// Folders that may have `lib` and `include`: those that variables name, Python's, and the system's.
static ROOTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let named = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let wheels = python_paths().into_iter().flat_map(|site| children(&site.join("nvidia"), ""));
    let toolkits = ["/usr/local", "/opt"].into_iter().flat_map(|at| children(at.as_ref(), "cuda"));
    let roots = named.map(PathBuf::from).chain(wheels).chain(toolkits).chain(["/usr".into()]);
    roots.filter(|root| root.is_absolute()).collect()
});

/// Where Python looks for packages: the one that pip installed this program beside, and the one on the path.
fn python_paths() -> Vec<PathBuf> {
    let ask = |python: &Path| {
        Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output()
    };
    let beside = env::current_exe().and_then(|program| ask(&program.with_file_name("python")));
    let on_path = ask("python3".as_ref()).or_else(|_| ask("python".as_ref()));
    let lines =
        Vec::from_iter([beside, on_path].into_iter().flatten().flat_map(|answer| answer.stdout));
    String::from_utf8_lossy(&lines).lines().map(PathBuf::from).collect()
}

pub(super) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths = Vec::from_iter(named.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// Loads the library with this file name for good, and says from where. The system's own search
/// comes last.
pub(super) fn load(name: &str) -> Option<(&'static Library, PathBuf)> {
    let folders =
        ROOTS.iter().flat_map(|root| ["lib64", "lib", "bin", "bin/x64"].map(|at| root.join(at)));
    let mut paths = folders.map(|folder| folder.join(name)).chain([name.into()]);
    paths.find_map(|path| Some((open(path.as_os_str())?, path)))
}

pub(super) fn open(path: &OsStr) -> Option<&'static Library> {
    // SAFETY: the initialisers of NVIDIA's libraries are sound to run.
    Some(Box::leak(Box::new(unsafe { Library::new(path) }.ok()?)))
}

/// The first folder that has `header` with a text that `fits`.
pub(super) fn include(header: &str, fits: impl Fn(&Path, &str) -> bool) -> Option<PathBuf> {
    let folders = ROOTS
        .iter()
        .flat_map(|root| ["include", "targets/x86_64-linux/include"].map(|at| root.join(at)));
    folders.into_iter().find(|folder| {
        fs::read_to_string(folder.join(header)).is_ok_and(|text| fits(folder, &text))
    })
}

/// Declares a struct of a library's functions, which all return 0 for success.
macro_rules! functions {
    ($name:ident { $($function:ident($($argument:ty),* $(,)?);)* }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        struct $name {
            $($function: unsafe extern "C" fn($($argument),*) -> i32,)*
        }

        impl $name {
            fn new(library: &'static libloading::Library) -> Result<Self, String> {
                // SAFETY: each type is the one in NVIDIA's header.
                unsafe {
                    Ok(Self {
                        $($function: *library.get(stringify!($function)).map_err(|e| e.to_string())?,)*
                    })
                }
            }
        }
    };
}

/// Calls one of those functions, and returns early with its name if it fails.
macro_rules! checked {
    ($library:ident.$function:ident($($argument:expr),* $(,)?)) => {
        match ($library.$function)($($argument),*) {
            0 => Ok(()),
            status => Err(format!("{} gave status {status}", stringify!($function))),
        }?
    };
}

pub(super) use {checked, functions};
