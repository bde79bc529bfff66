//! Protobuf for streams that are many and mostly idle.

use std::marker::PhantomData;

use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// A buffer grows with its messages. By default each stream would start with two of 8 KiB.
const FIRST_BUFFER_BYTES: usize = 256;
/// tonic's default.
const YIELD_AFTER_BYTES: usize = 32 * 1024;

/// Sends `T` and receives `U`.
pub(crate) struct Lean<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Lean<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + 'static, U: Message + Default + 'static> Codec for Lean<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = ProstDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(FIRST_BUFFER_BYTES, YIELD_AFTER_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(FIRST_BUFFER_BYTES, YIELD_AFTER_BYTES))
    }
}
