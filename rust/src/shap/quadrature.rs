//! Gauss-Legendre quadrature on [0, 1]. An n-point rule is exact for polynomials of degree < 2n.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use crate::kernels::shap::tree_shap::QuadraturePoint;

/// The initial estimate of a root has two correct digits, and each iteration doubles that number.
const NEWTON_ITERATION_COUNT: usize = 5;

/// Quadrature rules, keyed by their number of points.
pub(super) type QuadratureRules = BTreeMap<usize, Vec<QuadraturePoint>>;

/// Computes the rule whose points are the roots of the Legendre polynomial of degree `point_count`,
/// mapped from [-1, 1] to [0, 1].
pub(super) fn compute_gauss_legendre_rule(point_count: usize) -> Vec<QuadraturePoint> {
    let compute_point = |index: usize| {
        let mut x = (PI * (index as f64 + 0.75) / (point_count as f64 + 0.5)).cos();
        for _ in 0..NEWTON_ITERATION_COUNT {
            let (value, derivative) = evaluate_legendre(point_count, x);
            x -= value / derivative;
        }
        let (_, derivative) = evaluate_legendre(point_count, x);
        let weight = 1.0 / ((1.0 - x * x) * derivative * derivative);
        QuadraturePoint { t: (1.0 + x) / 2.0, weight }
    };
    (0..point_count).map(compute_point).collect()
}

/// Returns the value and the derivative of a Legendre polynomial at `x`, by Bonnet's recurrence.
fn evaluate_legendre(degree: usize, x: f64) -> (f64, f64) {
    let mut previous = 0.0;
    let mut value = 1.0;
    for n in (0..degree).map(|n| n as f64) {
        let next = ((2.0 * n + 1.0) * x * value - n * previous) / (n + 1.0);
        previous = value;
        value = next;
    }
    let derivative = degree as f64 * (previous - x * value) / (1.0 - x * x);
    (value, derivative)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rule_is_exact_for_powers_below_twice_the_point_count() {
        for point_count in (1..20).chain([100, 1024]) {
            let rule = compute_gauss_legendre_rule(point_count);
            for power in 0..2 * point_count as i32 {
                let sum: f64 = rule.iter().map(|point| point.weight * point.t.powi(power)).sum();
                let relative_error = (sum * f64::from(power + 1) - 1.0).abs();
                assert!(relative_error < 1e-11, "point_count={point_count}, power={power}");
            }
        }
    }
}
