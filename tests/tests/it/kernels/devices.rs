use core_compute::tensor::{DType, Int, Tensor};
use core_compute::{Device, DeviceChoice};

use super::assert_refused;

on_every_backend!(is_listed_and_defaults_to_32_bits);

fn is_listed_and_defaults_to_32_bits(device: &Device) {
    assert!(Device::present().iter().any(|other| other.tensors() == device.tensors()));
    assert!(!device.tensors().is_autodiff());
    assert_eq!(Tensor::<1>::zeros([1], &device.tensors()).dtype(), DType::F32);
    assert_eq!(Tensor::<1, Int>::zeros([1], &device.tensors()).dtype(), DType::I32);
}

#[test]
fn choices_parse_and_print() {
    for text in ["auto", "cpu", "cuda:0", "cuda:3", "wgpu"] {
        assert_eq!(text.parse::<DeviceChoice>().unwrap().to_string(), text);
    }
    assert_eq!("cuda".parse(), Ok(DeviceChoice::Cuda(0)));
    for text in ["", "gpu", "cuda:", "cuda:-1", "cuda:x", "wgpu:0"] {
        assert_refused(text.parse::<DeviceChoice>(), "use auto, cpu, cuda, cuda:N or wgpu");
    }
}

#[test]
fn an_absent_device_says_what_to_do() {
    for index in [999, 65_536] {
        assert_refused(DeviceChoice::Cuda(index).open(), "use device `cpu`");
    }
}

#[test]
fn auto_never_picks_a_software_adapter() {
    let chosen = DeviceChoice::Auto.open().unwrap().to_string();
    assert!(!chosen.contains("software") && !chosen.contains("llvmpipe"), "{chosen}");
}
