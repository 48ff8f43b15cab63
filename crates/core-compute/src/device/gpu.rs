//! Finding a GPU. CubeCL panics on one that is absent or half installed, so each is probed first.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cubecl::client::Client;

use super::{Backend, Device, DeviceChoice};

#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    device: cubecl::Device,
    pub(super) choice: DeviceChoice,
    pub(super) name: String,
    pub(super) software: bool,
}

impl Gpu {
    fn start(
        device: cubecl::Device,
        choice: DeviceChoice,
        software: bool,
    ) -> Result<Device, String> {
        // What the probes cannot foresee, such as a driver that refuses to give out the device.
        let name =
            catch_unwind(AssertUnwindSafe(|| device.client().properties().identity.name.clone()))
                .map_err(|_| "its driver failed to start; update the driver, or use device `cpu`")?;
        Ok(Device(Backend::Gpu(Self { device, choice, name, software })))
    }

    pub(crate) fn client(&self) -> Client {
        self.device.client()
    }

    pub(super) fn tensors(&self) -> burn::tensor::Device {
        burn::tensor::Device::new(self.device.clone())
    }

    /// wgpu has no way to ask.
    pub(super) fn memory(&self) -> Option<u64> {
        match self.choice {
            #[cfg(feature = "cuda")]
            DeviceChoice::Cuda(index) => {
                let context = cudarc::driver::CudaContext::new(index).ok()?;
                context.mem_get_info().ok().map(|(free, _)| free as u64)
            }
            _ => None,
        }
    }
}

#[cfg(feature = "cuda")]
pub(super) fn cuda(index: usize) -> Result<Device, String> {
    probe_cuda(index).map_err(|problem| format!("{problem}, or use device `cpu`"))?;
    let device = cubecl::Device::Cuda(cubecl::device::CudaDevice::new(index));
    Gpu::start(device, DeviceChoice::Cuda(index), false)
}

#[cfg(feature = "cuda")]
fn probe_cuda(index: usize) -> Result<(), String> {
    use cudarc::driver::{CudaContext, sys};

    // SAFETY: this only loads NVIDIA's library, whose initialisers are sound to run.
    if !unsafe { sys::is_culib_present() } {
        return Err("there is no NVIDIA driver; install one that supports CUDA 13".into());
    }
    let count = CudaContext::device_count()
        .map_err(|error| format!("the NVIDIA driver answers {error}; check `nvidia-smi`"))?;
    if index >= count as usize {
        return Err(format!("the NVIDIA driver shows {count} GPUs, numbered from 0; name one"));
    }
    let mut version = 0;
    // SAFETY: the driver is loaded, and the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    if version / 1000 < sys::CUDA_VERSION as i32 / 1000 {
        let (found, needed) = (version / 1000, sys::CUDA_VERSION / 1000);
        return Err(format!(
            "the NVIDIA driver supports CUDA {found} and this build needs {needed}; update it"
        ));
    }
    // SAFETY: as for the driver's library.
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        let remedy = "install the CUDA toolkit and add its lib64 folder to LD_LIBRARY_PATH";
        return Err(format!("NVRTC, which compiles the kernels, is missing; {remedy}"));
    }
    let toolkit = cubecl::cuda::install::cuda_path();
    if !toolkit.is_some_and(|path| path.join("include/cuda_runtime.h").is_file()) {
        return Err("the CUDA headers are missing; set CUDA_PATH to the toolkit's folder".into());
    }
    // A GPU that is full, or held by another process alone, fails here.
    CudaContext::new(index)
        .map(drop)
        .map_err(|error| format!("the NVIDIA driver answers {error}; check `nvidia-smi`"))
}

/// The best adapter. One that is not known to be hardware is taken only if `any` allows it.
#[cfg(feature = "wgpu")]
pub(super) fn wgpu(any: bool) -> Result<Device, String> {
    use cubecl::device::WgpuDeviceKind::{Cpu, DiscreteGpu, IntegratedGpu, Other, VirtualGpu};

    let hardware = [DiscreteGpu(0), IntegratedGpu(0), VirtualGpu(0)];
    let mut kinds = hardware.into_iter().chain([Other(0), Cpu].into_iter().filter(|_| any));
    let found = kinds.find_map(|kind| Some((kind == Cpu, cubecl::Device::wgpu(kind).ok()?)));
    let (software, device) = found
        .ok_or("wgpu finds no adapter; install your GPU's Vulkan driver, or use device `cpu`")?;
    Gpu::start(device, DeviceChoice::Wgpu, software)
}
