//! Fails twice in the chaining calls, and once in between in a call that returns its error.

use wasmedge_tract_guest::{ModelType, Session};

fn main() {
    let mut broken = Session::new("not a model", ModelType::TensorFlowLite);
    assert!(Session::from_bytes(b"").is_err());
    assert!(broken.run().get_output::<f32>("y").is_empty());

    let mut session = Session::new(include_bytes!("../../../models/affine.tflite"), ModelType::TensorFlowLite);
    assert!(session.add_input("z", &[0f32; 3], &[]).run().get_output::<f32>("y").is_empty());
}
