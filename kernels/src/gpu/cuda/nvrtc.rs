//! Compiles CUDA C++ with NVRTC, and keeps the results on disk.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use super::toolkit::{self, checked, functions};

type Program = *mut c_void;
type Strings = *const *const c_char;

functions!(Functions {
    nvrtcVersion(*mut i32, *mut i32);
    nvrtcGetNumSupportedArchs(*mut i32);
    nvrtcGetSupportedArchs(*mut u32);
    nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, i32, Strings, Strings);
    nvrtcCompileProgram(Program, i32, Strings);
    nvrtcDestroyProgram(*mut Program);
    nvrtcGetProgramLogSize(Program, *mut usize);
    nvrtcGetProgramLog(Program, *mut u8);
    nvrtcGetCUBINSize(Program, *mut usize);
    nvrtcGetCUBIN(Program, *mut u8);
    nvrtcGetPTXSize(Program, *mut usize);
    nvrtcGetPTX(Program, *mut u8);
});

pub(super) struct Nvrtc {
    functions: Functions,
    version: [i32; 2],
    /// The compute capabilities that it knows.
    capabilities: Vec<u32>,
    includes: Vec<PathBuf>,
}

/// The newest NVRTC that the driver can serve and that has its headers.
pub(super) fn find() -> Result<&'static Nvrtc, String> {
    static FOUND: LazyLock<Result<Nvrtc, String>> = LazyLock::new(|| {
        let mut missing = "NVRTC, which compiles the kernels, is missing".to_owned();
        for major in toolkit::versions() {
            let name = if cfg!(windows) {
                format!("nvrtc64_{major}0_0.dll")
            } else {
                format!("libnvrtc.so.{major}")
            };
            match toolkit::load(&name).map(|(library, path)| Nvrtc::new(library, &path, major)) {
                Some(Ok(nvrtc)) => return Ok(nvrtc),
                Some(Err(problem)) => missing = problem,
                None => (),
            }
        }
        Err(format!("{missing}; {}", toolkit::remedy(toolkit::COMPILER)))
    });
    FOUND.as_ref().map_err(String::clone)
}

/// A cubin for a card of this compute capability or, if the card is newer than NVRTC, PTX for the
/// driver to finish. Any driver of NVRTC's major version loads a cubin.
pub(super) fn compile(source: &str, capability: u32) -> Result<Vec<u8>, String> {
    let (nvrtc, source) = (find()?, &renumbered(source));
    let known = nvrtc.capabilities.iter().filter(|&&known| known <= capability).max();
    let target = match *known.ok_or("NVRTC does not know this card")? {
        known if known < capability => format!("compute_{known}"),
        9..90 => format!("sm_{capability}"),
        _ => format!("sm_{capability}a"),
    };
    let key = Sha256::digest(format!("{:?} {target} {source}", nvrtc.version));
    let file = cache_folder().map(|folder| folder.join(format!("{key:x}")));
    if let Some(image) = file.as_deref().and_then(read_cached) {
        return Ok(image);
    }
    let image = nvrtc.compile(source, &target)?;
    // A cache that cannot be written costs only time.
    let _ = file.map(|file| write_cached(&file, &image));
    Ok(image)
}

/// CubeCL names its variables `v7` and so on, with numbers that differ from run to run. Numbered in
/// the order in which they appear, one kernel always has one text.
fn renumbered(source: &str) -> String {
    let (mut numbers, mut text) = (HashMap::new(), String::new());
    let is_break = |c: char| !c.is_alphanumeric() && c != '_';
    for piece in source.split_inclusive(is_break) {
        let word = piece.trim_end_matches(is_break);
        match word.strip_prefix('v').and_then(|number| number.parse::<u32>().ok()) {
            // After a dot, it is part of an instruction.
            Some(old) if !text.ends_with('.') => {
                let next = numbers.len();
                text += &format!("v{}{}", numbers.entry(old).or_insert(next), &piece[word.len()..]);
            }
            _ => text += piece,
        }
    }
    text
}

fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("starmark/kernels"))
}

/// A file begins with the digest of the rest, so that a damaged one is compiled again and never run.
fn read_cached(file: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(file).ok()?;
    let (digest, image) = bytes.split_at_checked(32)?;
    (Sha256::digest(image)[..] == *digest).then(|| image.to_vec())
}

fn write_cached(file: &Path, image: &[u8]) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, [&Sha256::digest(image)[..], image].concat())
}

impl Nvrtc {
    fn new(library: &'static libloading::Library, path: &Path, major: i32) -> Result<Self, String> {
        // NVRTC asks the system for this part of itself, which finds it only if it is loaded.
        let prefix = if cfg!(windows) {
            "nvrtc-builtins64".into()
        } else {
            format!("libnvrtc-builtins.so.{major}")
        };
        for builtins in
            path.parent().map_or(Vec::new(), |folder| toolkit::children(folder, &prefix))
        {
            toolkit::open(builtins.as_os_str());
        }
        let is_major = |_: &Path, text: &str| {
            let version =
                text.split_once("#define CUDART_VERSION").map(|(_, rest)| rest.trim_start());
            version.is_some_and(|version| version.starts_with(&major.to_string()))
        };
        let headers = toolkit::include("cuda_runtime_api.h", is_major)
            .ok_or_else(|| format!("the headers of CUDA {major} are missing"))?;
        // Wheels for CUDA 12 keep this apart from the others. Only burn's own products need it.
        let beside =
            |folder: &Path, _: &str| folder.ancestors().nth(2) == headers.ancestors().nth(2);
        let includes = [Some(headers.clone()), toolkit::include("crt/mma.h", beside)]
            .into_iter()
            .flatten()
            .collect();

        let (nvrtc, [mut major, mut minor, mut count]) = (Functions::new(library)?, [0; 3]);
        // SAFETY: each call writes the integers that it is given room for.
        unsafe {
            checked!(nvrtc.nvrtcVersion(&mut major, &mut minor));
            checked!(nvrtc.nvrtcGetNumSupportedArchs(&mut count));
            let mut capabilities = vec![0; count as usize];
            checked!(nvrtc.nvrtcGetSupportedArchs(capabilities.as_mut_ptr()));
            Ok(Self { functions: nvrtc, version: [major, minor], capabilities, includes })
        }
    }

    fn compile(&self, source: &str, target: &str) -> Result<Vec<u8>, String> {
        let text = |text: String| CString::new(text).map_err(|error| error.to_string());
        let includes =
            self.includes.iter().flat_map(|folder| [folder.clone(), folder.join("cccl")]);
        let options = includes.map(|folder| format!("--include-path={}", folder.display()));
        let options = options.chain([format!("--gpu-architecture={target}")]).map(text);
        let (source, options) = (text(source.into())?, options.collect::<Result<Vec<_>, _>>()?);
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));

        let (nvrtc, mut program, mut size) = (&self.functions, null_mut(), 0);
        // SAFETY: the strings outlive the program, and the result has the size that NVRTC asked for.
        unsafe {
            checked!(nvrtc.nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                null(),
                0,
                null(),
                null()
            ));
            let compiled =
                (nvrtc.nvrtcCompileProgram)(program, options.len() as i32, options.as_ptr()) == 0;
            let (measure, fetch) = match (compiled, target.starts_with("sm")) {
                (false, _) => (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog),
                (true, true) => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
                (true, false) => (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
            };
            measure(program, &mut size);
            let mut result = vec![0; size];
            let fetched = fetch(program, result.as_mut_ptr()) == 0;
            checked!(nvrtc.nvrtcDestroyProgram(&mut program));
            if compiled && fetched {
                return Ok(result);
            }
            let log = String::from_utf8_lossy(&result);
            let hint =
                log.contains("cannot open source file").then(|| toolkit::remedy(toolkit::COMPILER));
            Err(format!("NVRTC says: {} {}", log.trim_end_matches('\0'), hint.unwrap_or_default()))
        }
    }
}
