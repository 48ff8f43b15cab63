//! Choosing and opening the processor that kernels run on.

#[cfg(feature = "gpu")]
mod gpu;

use std::fmt;
use std::str::FromStr;

#[cfg(feature = "cuda")]
use gpu::cuda;
#[cfg(feature = "wgpu")]
use gpu::wgpu;

use crate::Error;

/// The device that a user asks for: `auto`, `cpu`, `cuda`, `cuda:N` or `wgpu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// CUDA if it works, else a GPU through wgpu, else the CPU. Never a software adapter.
    #[default]
    Auto,
    /// The CPU, on rayon's threads.
    Cpu,
    /// The NVIDIA GPU with this index.
    Cuda(usize),
    /// The best adapter that wgpu finds, which may be a software one.
    Wgpu,
}

impl DeviceChoice {
    /// Opens the device, or says what is missing and what to do. `Auto` and `Cpu` cannot fail.
    pub fn open(self) -> Result<Device, Error> {
        let opened = match self {
            Self::Auto => {
                let first = cuda(0).inspect_err(|reason| warn_of_an_idle_card(reason));
                first.or_else(|_| wgpu(false)).or(Ok(Device::cpu()))
            }
            Self::Cpu => Ok(Device::cpu()),
            Self::Cuda(index) => cuda(index),
            Self::Wgpu => wgpu(true),
        };
        opened.map_err(|reason| Error::Unavailable { choice: self, reason })
    }

    /// For the process with this number on its machine. In place of the first NVIDIA GPU it gets
    /// the one with its number, unless it sees fewer, as when a scheduler shows each only its own.
    #[doc(hidden)]
    pub fn open_for(self, process: usize) -> Result<Device, Error> {
        match self {
            Self::Auto | Self::Cuda(0) if process > 0 => cuda(process).or_else(|_| self.open()),
            _ => self.open(),
        }
    }
}

/// Someone who has an NVIDIA card and a build for it should learn why it is passed over.
fn warn_of_an_idle_card(_reason: &str) {
    #[cfg(feature = "cuda")]
    if kernels::gpu::cuda::is_present() {
        eprintln!("warning: not using CUDA: {_reason}");
    }
}

#[cfg(not(feature = "cuda"))]
fn cuda(_index: usize) -> Result<Device, String> {
    Err(left_out("cuda"))
}

#[cfg(not(feature = "wgpu"))]
fn wgpu(_any: bool) -> Result<Device, String> {
    Err(left_out("wgpu"))
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn left_out(feature: &str) -> String {
    format!("this build leaves it out; build with `--features {feature}`, or use device `cpu`")
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            "wgpu" => Ok(Self::Wgpu),
            _ => (text.strip_prefix("cuda:").and_then(|index| index.parse().ok()))
                .map(Self::Cuda)
                .ok_or_else(|| Error::UnknownDevice(text.into())),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Wgpu => f.write_str("wgpu"),
        }
    }
}

/// An open device. It displays as what it is, such as `cpu` or `cuda:0 (NVIDIA H100)`.
#[derive(Clone, Debug)]
pub struct Device(pub(crate) Backend);

#[derive(Clone, Debug)]
pub(crate) enum Backend {
    Cpu,
    #[cfg(feature = "gpu")]
    Gpu(gpu::Gpu),
}

impl Device {
    /// The CPU, which every build has.
    pub fn cpu() -> Self {
        Self(Backend::Cpu)
    }

    /// One device for each backend that works here, the CPU first. Software adapters count.
    pub fn present() -> Vec<Self> {
        let choices = [DeviceChoice::Cpu, DeviceChoice::Cuda(0), DeviceChoice::Wgpu];
        choices.into_iter().filter_map(|choice| choice.open().ok()).collect()
    }

    /// Whether this is the CPU backend. A software adapter is not.
    pub fn is_cpu(&self) -> bool {
        matches!(self.0, Backend::Cpu)
    }

    /// Whether this is a GPU emulated on the CPU, such as lavapipe: good for tests, and slow.
    pub fn is_software(&self) -> bool {
        match &self.0 {
            Backend::Cpu => false,
            #[cfg(feature = "gpu")]
            Backend::Gpu(gpu) => gpu.software,
        }
    }

    /// Whether this is a CPU whose matrix products are faster in bf16 than in f32.
    #[cfg(feature = "tensor")]
    pub fn is_cpu_with_bf16(&self) -> bool {
        self.is_cpu() && kernels::cpu::matmul::has_bf16()
    }

    /// Whether this is a GPU that computes in bf16. wgpu does not.
    pub fn supports_bf16(&self) -> bool {
        match &self.0 {
            Backend::Cpu => false,
            #[cfg(feature = "gpu")]
            Backend::Gpu(gpu) => {
                gpu.choice != DeviceChoice::Wgpu
                    && gpu.tensors().supports_dtype(burn::tensor::DType::BF16)
            }
        }
    }

    /// The free bytes of a GPU, where its driver tells.
    pub fn memory(&self) -> Option<u64> {
        match &self.0 {
            Backend::Cpu => None,
            #[cfg(feature = "gpu")]
            Backend::Gpu(gpu) => gpu.memory(),
        }
    }

    /// A sentence for each fast path that this device has been refused so far, with the reason. Each
    /// was also a warning on standard error.
    pub fn fallbacks(&self) -> Vec<String> {
        match &self.0 {
            Backend::Cpu => Vec::new(),
            #[cfg(feature = "gpu")]
            Backend::Gpu(gpu) => kernels::gpu::fast::refusals(&gpu.client()),
        }
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn client(&self) -> Option<cubecl::client::Client> {
        match &self.0 {
            Backend::Cpu => None,
            Backend::Gpu(gpu) => Some(gpu.client()),
        }
    }

    /// burn's device, without autodiff. Its tensors are f32 and i32 by default.
    #[cfg(feature = "tensor")]
    pub fn tensors(&self) -> burn::tensor::Device {
        match &self.0 {
            Backend::Cpu => burn::tensor::Device::flex(),
            #[cfg(feature = "gpu")]
            Backend::Gpu(gpu) => gpu.tensors(),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Backend::Cpu => f.write_str("cpu"),
            #[cfg(feature = "gpu")]
            Backend::Gpu(gpu) => {
                let software = if gpu.software { ", software" } else { "" };
                write!(f, "{} ({}{software})", gpu.choice, gpu.name)
            }
        }
    }
}
