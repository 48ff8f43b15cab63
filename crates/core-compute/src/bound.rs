//! burn's GPU tensors as the kernels read and write them.

use burn::backend::cubecl::dtype_to_storage_type;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, DType, TensorMetadata};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend, CubeDevice};
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, OperationFn, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{Fusion, FusionBackend, FusionRuntime};
use cubecl::client::Client;
use kernels::gpu::Matrix;

pub(crate) type Primitive = FloatTensor<Cube>;

/// The GPU that some matrices are on.
pub(crate) struct Place {
    pub client: Client,
    device: CubeDevice,
}

/// A view whose rows do not follow each other is copied.
pub(crate) fn bind<const N: usize>(all: [Primitive; N]) -> (Place, [Matrix; N]) {
    narrow(bind_wide(all))
}

/// As [`bind`], for kernels that take matrices of any size.
pub(crate) fn bind_wide<const N: usize>(all: [Primitive; N]) -> (Place, [Matrix; N]) {
    bound(all.map(Cube::resolve))
}

fn narrow<const N: usize>((place, all): (Place, [Matrix; N])) -> (Place, [Matrix; N]) {
    let all = all.map(|x| x.narrow(&place.client));
    (place, all)
}

/// As [`bind`], and a matrix that is shared is copied too, so that a kernel may change it.
pub(crate) fn own<const N: usize>(all: [Primitive; N]) -> (Place, [Matrix; N]) {
    narrow(bound(all.map(Cube::resolve).map(|x| if x.can_mut() { x } else { x.copy() })))
}

fn bound<const N: usize>(all: [CubeTensor; N]) -> (Place, [Matrix; N]) {
    let place = Place { client: all[0].client.clone(), device: all[0].device.clone() };
    let matrix = |x: CubeTensor| Matrix {
        shape: x.shape().dims(),
        dtype: dtype_to_storage_type(x.dtype),
        handle: x.handle,
    };
    (place, all.map(into_contiguous).map(matrix))
}

impl Place {
    pub(crate) fn empty(&self, shape: [usize; 2], dtype: DType) -> Matrix {
        Matrix::empty(&self.client, shape, dtype_to_storage_type(dtype))
    }

    pub(crate) fn tensor(&self, x: Matrix) -> Primitive {
        let (client, device) = (self.client.clone(), self.device.clone());
        let dtype = burn::backend::cubecl::elem_type_to_dtype(x.dtype);
        Cube::adopt(CubeTensor::new_contiguous(client, device, x.shape.into(), x.handle, dtype))
    }
}

/// We leave burn's `fusion` off: our layers are fused already, and its queue costs more than they do.
/// A program that uses burn too may turn it on, which changes what `Cube` is.
trait Eager: Backend {
    fn resolve(x: FloatTensor<Self>) -> CubeTensor;
    fn adopt(x: CubeTensor) -> FloatTensor<Self>;
}

impl Eager for CubeBackend {
    fn resolve(x: CubeTensor) -> CubeTensor {
        x
    }

    fn adopt(x: CubeTensor) -> CubeTensor {
        x
    }
}

impl<B> Eager for Fusion<B>
where
    B: FusionBackend<
            FloatTensorPrimitive = CubeTensor,
            FusionRuntime: FusionRuntime<FusionDevice = CubeDevice>,
        >,
{
    fn resolve(x: FloatTensor<Self>) -> CubeTensor {
        x.client.clone().resolve_tensor_float::<B>(x)
    }

    fn adopt(x: CubeTensor) -> FloatTensor<Self> {
        let queue = burn_fusion::get_client::<B>(&x.device);
        let output = TensorIr::uninit(queue.create_empty_handle(), x.shape(), x.dtype);
        let (id, description) =
            (output.id, OperationIr::Custom(CustomOpIr::new("kernel", &[], &[output])));
        let run = OperationFn(move |handles: &mut HandleContainer<_>| {
            handles.register_float_tensor::<B>(&id, x.clone());
            Ok(())
        });
        queue.register(StreamId::current(), description, run).remove(0)
    }
}
