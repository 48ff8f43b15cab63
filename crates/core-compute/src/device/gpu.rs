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
            DeviceChoice::Cuda(index) => kernels::gpu::cuda::free_memory(index),
            _ => None,
        }
    }
}

#[cfg(feature = "cuda")]
pub(super) fn cuda(index: usize) -> Result<Device, String> {
    use kernels::gpu::cuda::{prepare, probe};

    let or_cpu = |problem| format!("{problem}, or use device `cpu`");
    prepare(index).map_err(or_cpu)?;
    let device = cubecl::Device::Cuda(cubecl::device::CudaDevice::new(index));
    let started = Gpu::start(device.clone(), DeviceChoice::Cuda(index), false)?;
    probe(&device.client()).map_err(or_cpu)?;
    Ok(started)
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
