//! The integer types that store quantized feature values.

/// An unsigned integer of up to 32 bits that holds a value's bin index or rank.
pub(crate) trait BinIndex: bytemuck::Pod + Ord + Into<u32> + Send + Sync {
    /// Converts `value` by discarding its high bits.
    fn truncate(value: u32) -> Self;

    #[inline(always)]
    fn to_u32(self) -> u32 {
        self.into()
    }
}

macro_rules! impl_bin_index {
    ($($integer:ty),+) => {$(
        impl BinIndex for $integer {
            #[inline(always)]
            fn truncate(value: u32) -> Self {
                value as Self
            }
        }
    )+};
}
impl_bin_index!(u8, u16, u32);
