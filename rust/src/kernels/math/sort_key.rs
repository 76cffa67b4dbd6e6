//! An order-preserving bijection between `f32` and `u32`.
//!
//! The key of a positive value is its bit pattern with the sign bit set. The key of a negative
//! value is its bit pattern inverted, so that a larger magnitude gives a smaller key.

/// Returns a key whose integer order is the order of `value` under [`f32::total_cmp`].
#[inline(always)]
pub(crate) fn to_sort_key(value: f32) -> u32 {
    let bits = value.to_bits();
    bits ^ (((bits as i32 >> 31) as u32) | 1 << 31)
}

/// Inverts [`to_sort_key`].
pub(crate) fn from_sort_key(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key ^ 1 << 31 } else { !key })
}
