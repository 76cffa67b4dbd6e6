//! TreeSHAP by numerical quadrature, with one row per SIMD lane.
//!
//! Consider the splits on one feature along the path to a leaf. They retain a fraction `z` of the
//! cover. A row is *on the path* if it satisfies all of them (`o = 1`), and otherwise *off the
//! path* (`o = 0`). If each feature is in the coalition with probability `t`, the row reaches the
//! leaf with probability `∏f`, where `f = z(1 - t) + o·t` is the feature's *factor*. With the
//! *slope* `g = d(ln f)/dt = (o - z) / f`, a leaf of value `v` adds
//!
//! - `∫ v·∏f · gᵢ dt` over [0, 1] to the SHAP value of feature i, and
//! - `∫ v·∏f · gᵢ·gⱼ dt` to the interaction of features i and j.
//!
//! Both integrands are polynomials whose degree is below the number of distinct features on the
//! path, so quadrature is exact. One depth-first pass computes the terms of all leaves:
//!
//! ```text
//! visit(node, product):                 // At the root, product is the quadrature weight.
//!     if node is a leaf: return product * node.value
//!     for child in node.children:
//!         sum[child] = visit(child, product * f[child] / f[previous])
//!         shap[node.feature] += sum[child] * (g[child] - g[previous])
//!     return sum[left] + sum[right]
//! ```
//!
//! `previous` is the closest edge above with the same feature; without one, `f = 1` and `g = 0`.
//! Invariant: `product` is `∏f` over the path to `node`, and `visit` returns the sum of `v·∏f` over
//! the leaves below it. The differences of `g` telescope, so each leaf counts with its final slope.
//!
//! The only divisors are `z(1 - t) + t` and `1 - t`, so `z` may be 0. `shap/reference.rs` tests the
//! kernel against the definition of Shapley values.

use fearless_simd::{dispatch, f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::kernels::get_simd_level;

/// The number of rows in a *group*, which is processed as one vector.
pub(crate) const LANE_COUNT: usize = 8;
/// The maximum number of quadrature points in one pass over a tree.
pub(crate) const MAX_POINTS_PER_PASS: usize = LANE_COUNT;

/// One value per row of a group, or one value per quadrature point.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Lanes(pub [f64; LANE_COUNT]);

/// A point of a quadrature rule, with `0 < t < 1`.
#[derive(Clone, Copy)]
pub(crate) struct QuadraturePoint {
    pub t: f64,
    pub weight: f64,
}

/// A split of a tree. The kernel receives a tree as its splits in preorder.
///
/// While a node is on the current path, it occupies a *slot* of the [`PathStack`]: 0 for the root,
/// and `2d + 1` and `2d + 2` for the children of the split at depth `d`.
pub(crate) struct ShapSplit {
    pub column: u32,
    pub slot: u32,
    /// The slot of the child through which the path leaves the closest ancestor that splits on
    /// `column`, or 0 if there is no such ancestor.
    pub previous_slot: u32,
    /// The number of distinct columns among the ancestors' splits.
    pub ancestor_column_count: u32,
    /// The 1-based position of `column` among the path's distinct columns, in order of first use.
    pub column_position: u32,
    /// Each child's fraction of the cover.
    pub cover_fractions: [f64; 2],
    /// Each child's leaf value, or 1 if the child is not a leaf.
    pub child_values: [f32; 2],
}

impl ShapSplit {
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.slot.div_ceil(2) as usize
    }

    /// Returns the slot of the left child. The right child has the next slot.
    #[inline(always)]
    pub fn left_slot(&self) -> usize {
        2 * self.depth() + 1
    }
}

/// The accumulated contributions to a block of rows.
#[derive(Default)]
pub(crate) struct Contributions {
    pub row_count: usize,
    /// Indexed by `column * group_count + group`.
    pub shap_values: Vec<Lanes>,
    /// Indexed by `pair_index * group_count + group`. Empty if interactions are not requested.
    pub interactions: Vec<Lanes>,
}

impl Contributions {
    #[inline(always)]
    pub fn group_count(&self) -> usize {
        self.row_count.div_ceil(LANE_COUNT)
    }
}

/// Returns the index of an unordered pair of distinct columns in a packed triangular matrix.
#[inline(always)]
pub(crate) fn get_pair_index(column: usize, other_column: usize) -> usize {
    let high = column.max(other_column);
    let low = column.min(other_column);
    high * (high - 1) / 2 + low
}

/// The edge into a slot, combined with the edges above it that have the same column.
#[derive(Clone, Copy)]
struct PathEdge {
    column: u32,
    /// See [`ShapSplit::column_position`].
    column_position: u32,
    /// The rows that follow all of the combined edges, one bit per row.
    on_path_mask: u64,
    /// `z`.
    cover_fraction: f64,
    /// `1 / f` of an on-path row, at each point.
    inverse_factor: Lanes,
    /// `g` of an on-path row, at each point.
    slope: Lanes,
}

impl PathEdge {
    /// The edge in slot 0. It represents both the root and the absence of a previous split.
    const ROOT: Self = Self {
        column: 0,
        column_position: 0,
        on_path_mask: u64::MAX,
        cover_fraction: 1.0,
        inverse_factor: Lanes([1.0; LANE_COUNT]),
        slope: Lanes([0.0; LANE_COUNT]),
    };
}

/// The state of the path from the root to the current split. It replaces recursion.
#[derive(Default)]
pub(crate) struct PathStack {
    /// The index of the split at each depth.
    split_indices: Vec<usize>,
    /// Indexed by slot.
    edges: Vec<PathEdge>,
    /// For each column position, the slot of the deepest edge on the path with that column.
    last_slots: Vec<u32>,
    /// Indexed by slot, group and point: `∏f` while descending, and then the sum of `v·∏f` over the
    /// leaves below the slot.
    products: Vec<Lanes>,
}

impl PathStack {
    /// Estimates the size of the stack for a tree of depth `max_depth`, in bytes.
    pub fn estimate_bytes(max_depth: usize, group_count: usize) -> usize {
        let product_bytes = group_count * MAX_POINTS_PER_PASS * size_of::<Lanes>();
        (2 * max_depth + 1) * (size_of::<PathEdge>() + product_bytes)
    }

    /// Resizes the stack for trees of depth up to `max_depth`.
    pub fn resize(&mut self, max_depth: usize, group_count: usize) {
        let slot_count = 2 * max_depth + 1;
        self.split_indices.resize(max_depth, 0);
        self.edges.resize(slot_count, PathEdge::ROOT);
        self.last_slots.resize(max_depth + 1, 0);
        self.products.resize(slot_count * group_count * MAX_POINTS_PER_PASS, Lanes::default());
    }
}

/// Adds one tree's terms for 1 to [`MAX_POINTS_PER_PASS`] `points` to `contributions`.
///
/// `right_masks[i]` has a bit set for each row that goes right at `splits[i]`.
pub(crate) fn add_contributions(
    splits: &[ShapSplit],
    right_masks: &[u64],
    points: &[QuadraturePoint],
    stack: &mut PathStack,
    contributions: &mut Contributions,
) {
    // With a compile-time point count, a split's constants stay in registers across groups.
    macro_rules! dispatch_point_count {
        ($($point_count:literal)+) => {
            match points.len() {
                _ if contributions.row_count == 1 => dispatch_point_count!(@ 1, true),
                $($point_count => dispatch_point_count!(@ $point_count, false),)+
                _ => unreachable!("a pass must have 1 to {MAX_POINTS_PER_PASS} points"),
            }
        };
        (@ $vector_count:literal, $is_single_row:literal) => {
            dispatch!(get_simd_level(), simd => {
                run_pass::<_, $vector_count, $is_single_row>(
                    simd, splits, right_masks, points, stack, contributions,
                )
            })
        };
    }
    dispatch_point_count!(1 2 3 4 5 6 7 8);
}

#[simd]
fn run_pass<S: Simd, const VECTOR_COUNT: usize, const IS_SINGLE_ROW: bool>(
    simd: S,
    splits: &[ShapSplit],
    right_masks: &[u64],
    points: &[QuadraturePoint],
    stack: &mut PathStack,
    contributions: &mut Contributions,
) {
    // Padding points have weight 0, so they add zeros.
    let mut t = Lanes([0.5; LANE_COUNT]);
    let mut weights = Lanes::default();
    for (point_index, point) in points.iter().enumerate() {
        t.0[point_index] = point.t;
        weights.0[point_index] = point.weight;
    }
    let t = load(simd, &t);
    let one = f64x8::splat(simd, 1.0);
    let mut pass = QuadraturePass::<S, VECTOR_COUNT, IS_SINGLE_ROW> {
        simd,
        group_count: if IS_SINGLE_ROW { 1 } else { contributions.group_count() },
        t,
        off_path_slope: store(one / (t - one)),
        edges: &mut stack.edges,
        last_slots: &mut stack.last_slots,
        products: stack.products.as_chunks_mut().0,
    };
    for group in 0..pass.group_count {
        for point in 0..VECTOR_COUNT {
            pass.products[group][point] = store(pass.broadcast_point(&weights, point));
        }
    }
    for (split_index, split) in splits.iter().enumerate() {
        pass.enter_split(split, right_masks[split_index]);
        stack.split_indices[split.depth()] = split_index;
        // Exit every split on the path that is not an ancestor of the next split.
        let next_depth = splits.get(split_index + 1).map_or(0, ShapSplit::depth);
        for depth in (next_depth..split.depth() + 1).rev() {
            let finished_split = &splits[stack.split_indices[depth]];
            pass.exit_split(finished_split, &mut contributions.shap_values);
            if !contributions.interactions.is_empty() {
                pass.add_interactions(finished_split, &mut contributions.interactions);
            }
        }
    }
}

/// One depth-first pass over a tree.
///
/// A group has `VECTOR_COUNT` vectors, one per point, with one row per lane. If `IS_SINGLE_ROW`,
/// there is one vector, with one point per lane. Both layouts apply the same operations to a row in
/// the same order, so their results are bitwise identical.
struct QuadraturePass<'a, S: Simd, const VECTOR_COUNT: usize, const IS_SINGLE_ROW: bool> {
    simd: S,
    group_count: usize,
    /// `t` at each point.
    t: f64x8<S>,
    /// `g` of an off-path row at each point: `1 / (t - 1)`, independent of `z`.
    off_path_slope: Lanes,
    edges: &'a mut [PathEdge],
    last_slots: &'a mut [u32],
    /// Indexed by `slot * group_count + group`.
    products: &'a mut [[Lanes; VECTOR_COUNT]],
}

impl<S: Simd, const VECTOR_COUNT: usize, const IS_SINGLE_ROW: bool>
    QuadraturePass<'_, S, VECTOR_COUNT, IS_SINGLE_ROW>
{
    /// Computes the edges and the products of both children of `split`.
    #[inline(always)]
    fn enter_split(&mut self, split: &ShapSplit, right_mask: u64) {
        let simd = self.simd;
        let group_count = self.group_count;
        let one = f64x8::splat(simd, 1.0);
        self.last_slots[self.edges[split.slot as usize].column_position as usize] = split.slot;
        let previous = self.edges[split.previous_slot as usize];
        for side in 0..2 {
            let slot = split.left_slot() + side;
            let value = f64::from(split.child_values[side]);
            let side_mask = if side == 0 { !right_mask } else { right_mask };
            let on_path_mask = previous.on_path_mask & side_mask;
            let cover_fraction = previous.cover_fraction * split.cover_fractions[side];
            let off_path_factor = (one - self.t) * cover_fraction;
            let on_path_factor = off_path_factor + self.t;
            let scale = load(simd, &previous.inverse_factor) * value;
            let inverse_factor = one / on_path_factor;
            let slope = store(inverse_factor * (1.0 - cover_fraction));
            let inverse_factor = store(inverse_factor);
            self.edges[slot] = PathEdge {
                column: split.column,
                column_position: split.column_position,
                on_path_mask,
                cover_fraction,
                inverse_factor,
                slope,
            };

            // `value * f[child] / f[previous]` for a row that stays on the path, that leaves it at
            // this split, and that was already off it.
            let staying_ratio = store(on_path_factor * scale);
            let leaving_ratio = store(off_path_factor * scale);
            let off_path_ratio = f64x8::splat(simd, split.cover_fractions[side] * value);
            for group in 0..group_count {
                let was_on_path = self.get_lane_mask(previous.on_path_mask, group);
                let is_on_path = self.get_lane_mask(on_path_mask, group);
                for point in 0..VECTOR_COUNT {
                    let ratio =
                        self.select_point(is_on_path, &staying_ratio, &leaving_ratio, point);
                    let parent_index = split.slot as usize * group_count + group;
                    let parent_product = load(simd, &self.products[parent_index][point]);
                    self.products[slot * group_count + group][point] =
                        store(parent_product * was_on_path.select(ratio, off_path_ratio));
                }
            }
        }
    }

    /// Stores the sum of the children in the slot of `split`, and adds to its column's SHAP values.
    ///
    /// The per-point terms of that addition remain in the left child's slot.
    #[inline(always)]
    fn exit_split(&mut self, split: &ShapSplit, shap_values: &mut [Lanes]) {
        let simd = self.simd;
        let group_count = self.group_count;
        let previous = &self.edges[split.previous_slot as usize];
        let left = &self.edges[split.left_slot()];
        let right = &self.edges[split.left_slot() + 1];
        // `g[child] - g[previous]` for a row that was on the path.
        let previous_slope = load(simd, &previous.slope);
        let left_delta = store(load(simd, &left.slope) - previous_slope);
        let right_delta = store(load(simd, &right.slope) - previous_slope);
        let off_path_delta = store(load(simd, &self.off_path_slope) - previous_slope);
        let previous_mask = previous.on_path_mask;
        let left_mask = left.on_path_mask;
        for group in 0..group_count {
            let goes_left = self.get_lane_mask(left_mask, group);
            let left_index = split.left_slot() * group_count + group;
            // These start as the sums of the right and the left child, and are updated in place.
            let mut sums = self.products[left_index + group_count];
            let mut terms = self.products[left_index];
            for point in 0..VECTOR_COUNT {
                let left_sum = load(simd, &terms[point]);
                let right_sum = load(simd, &sums[point]);
                sums[point] = store(left_sum + right_sum);
                let left_term =
                    left_sum * self.select_point(goes_left, &left_delta, &off_path_delta, point);
                let right_term =
                    right_sum * self.select_point(goes_left, &off_path_delta, &right_delta, point);
                terms[point] = store(left_term + right_term);
            }
            self.products[split.slot as usize * group_count + group] = sums;
            self.products[left_index] = terms;
            // The slope of a row that was already off the path does not change, so it adds nothing.
            let total = &mut shap_values[split.column as usize * group_count + group];
            self.add_terms(&terms, self.get_lane_mask(previous_mask, group), total);
        }
    }

    /// Multiplies the terms from [`Self::exit_split`] by the slope of each other column on the
    /// path, and adds them to the interaction of the two columns.
    #[inline(always)]
    fn add_interactions(&mut self, split: &ShapSplit, interactions: &mut [Lanes]) {
        let simd = self.simd;
        let group_count = self.group_count;
        self.last_slots[split.column_position as usize] = split.previous_slot;
        let previous_mask = self.edges[split.previous_slot as usize].on_path_mask;
        for &slot in &self.last_slots[1..=split.ancestor_column_count as usize] {
            if slot == split.previous_slot {
                continue;
            }
            let other = &self.edges[slot as usize];
            let offset = get_pair_index(split.column as usize, other.column as usize) * group_count;
            for group in 0..group_count {
                let is_on_path = self.get_lane_mask(other.on_path_mask, group);
                let mut terms = self.products[split.left_slot() * group_count + group];
                for (point, term) in terms.iter_mut().enumerate() {
                    let slope =
                        self.select_point(is_on_path, &other.slope, &self.off_path_slope, point);
                    *term = store(load(simd, term) * slope);
                }
                let was_on_path = self.get_lane_mask(previous_mask, group);
                self.add_terms(&terms, was_on_path, &mut interactions[offset + group]);
            }
        }
    }

    /// Sums `terms` over the points, and adds the sum to `total` in the lanes of `lane_mask`.
    #[inline(always)]
    fn add_terms(&self, terms: &[Lanes; VECTOR_COUNT], lane_mask: mask64x8<S>, total: &mut Lanes) {
        let mut sum = load(self.simd, &terms[0]);
        if IS_SINGLE_ROW {
            let [t0, t1, t2, t3, t4, t5, t6, t7] = terms[0].0;
            sum = f64x8::splat(self.simd, t0 + t1 + t2 + t3 + t4 + t5 + t6 + t7);
        }
        for term in &terms[1..] {
            sum += load(self.simd, term);
        }
        // Selecting after the addition would compile to a masked store, which is slow with AVX2.
        *total =
            store(load(self.simd, total) + lane_mask.select(sum, f64x8::splat(self.simd, 0.0)));
    }

    /// Returns the lanes of `group` whose rows are in `row_mask`.
    #[inline(always)]
    fn get_lane_mask(&self, row_mask: u64, group: usize) -> mask64x8<S> {
        let bits = if IS_SINGLE_ROW {
            (row_mask & 1).wrapping_neg()
        } else {
            row_mask >> (group * LANE_COUNT)
        };
        mask64x8::from_bitmask(self.simd, bits)
    }

    /// Returns the value at `point` in all lanes or, if `IS_SINGLE_ROW`, one point in each lane.
    #[inline(always)]
    fn broadcast_point(&self, values_by_point: &Lanes, point: usize) -> f64x8<S> {
        if IS_SINGLE_ROW {
            load(self.simd, values_by_point)
        } else {
            f64x8::splat(self.simd, values_by_point.0[point])
        }
    }

    /// Selects, per lane, between the [`Self::broadcast_point`] of `if_true` and of `if_false`.
    #[inline(always)]
    fn select_point(
        &self,
        lane_mask: mask64x8<S>,
        if_true: &Lanes,
        if_false: &Lanes,
        point: usize,
    ) -> f64x8<S> {
        lane_mask
            .select(self.broadcast_point(if_true, point), self.broadcast_point(if_false, point))
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, lanes: &Lanes) -> f64x8<S> {
    f64x8::from_slice(simd, &lanes.0)
}

#[inline(always)]
fn store<S: Simd>(vector: f64x8<S>) -> Lanes {
    Lanes(vector.into())
}
