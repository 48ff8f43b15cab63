//! The interval that every page puts around a mean over seeds.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Half the width of Student's 95% interval for the mean of `values`. It takes two or more.
///
/// ```
/// let margin = report::margin(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
/// assert!((margin - 2.7764 * 0.5_f64.sqrt()).abs() < 1e-4);
/// assert_eq!(report::margin(&[1.0]), None);
/// ```
pub fn margin(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let t = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    Some(t * (squares / (count - 1.0) / count).sqrt())
}
