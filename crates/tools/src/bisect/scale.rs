//! The values along an axis, in order.

use serde_json::json;
use warpdiff_repro::report::shape_label;
use warpdiff_repro::{Repro, ReproError, Selection, is_package_version, version_matches, version_order};

use super::prober::Prober;
use super::{Product, Toolchain, is_package, library_of};
use crate::words::numbers;

/// A toolkit costs a download, so this many in a row may be inferred. A fault that comes and goes within them is missed.
const TOOLKIT_STRIDE: u64 = 5;
/// A param's range is first tried at this many points.
const PARAM_SAMPLES: u64 = 16;
const WARP: i64 = 32;

pub(super) struct Scale {
    values: Values,
    /// Tried before any halving: the repro's own values, and toolkits that are at hand.
    pub landmarks: Vec<u64>,
    /// The longest stretch that may be left untried.
    pub stride: u64,
    pub installed_only: Option<String>,
}

enum Values {
    Listed(Vec<String>),
    Integers { first: i64, last: i64 },
}

/// The value as reports spell it, if the format takes it for this axis.
pub(super) fn spelled(of: &Repro, axis: &str, value: &str) -> Result<String, ReproError> {
    if let Some(library) = library_of(of, axis) {
        let fields = json!({ "source": "k.cu", "files": { "k.cu": "" }, "libraries": { axis: value } });
        return Ok(Repro::from_json(fields)?.axes().libraries[&library][0].clone());
    }
    if is_package(of, axis) {
        let version = Some(value.trim().to_lowercase()).filter(|version| is_package_version(version));
        return version.ok_or_else(|| ReproError::new(axis, format!("`{value}` is not a version such as 3.6.0")));
    }
    if !["toolkit", "arch", "flags", "block"].contains(&axis) {
        let number = value.trim().parse::<i64>().map(|number| number.to_string());
        return number.map_err(|_| ReproError::new(axis, format!("`{value}` is not an integer")));
    }
    if axis == "flags" {
        return Ok(value.trim().to_owned());
    }
    let repro = Repro::from_json(json!({ "source": "k.cu", "files": { "k.cu": "" }, axis: value }))?;
    match (axis, repro.axes()) {
        ("block", axes) => Ok(shape_label(axes.blocks[0])),
        (_, axes) => match (&axes.toolkits, &axes.archs) {
            (Selection::Listed(one), _) | (_, Selection::Listed(one)) => Ok(one[0].clone()),
            _ => Err(ReproError::new(axis, format!("name one value, not `{value}`"))),
        },
    }
}

impl Scale {
    pub fn of<B: Toolchain>(prober: &mut Prober<B>) -> Result<Self, ReproError> {
        let (request, axis) = (prober.request, prober.request.axis.as_str());
        let end = |end: &Option<String>| end.as_deref().map(|value| spelled(prober.repro, axis, value)).transpose();
        let (from, to) = (end(&request.from)?, end(&request.to)?);
        let listed: Vec<String> =
            request.values.iter().map(|value| spelled(prober.repro, axis, value)).collect::<Result<_, _>>()?;
        let param = prober.repro.axes().params.iter().find(|param| param.name == axis);
        let mut scale = match param {
            _ if !listed.is_empty() => {
                Self { values: Values::Listed(listed), landmarks: Vec::new(), stride: 0, installed_only: None }
            }
            Some(param) => Self::of_param(
                &param.values,
                from.and_then(|end| end.parse().ok()),
                to.and_then(|end| end.parse().ok()),
            ),
            None => match Product::along(prober.repro, axis) {
                Some(package @ Product::Package { .. }) => {
                    Self::of_package(prober, package, from.as_deref(), to.as_deref())
                }
                product => Self::of_named(prober, product, from.as_deref(), to.as_deref()),
            },
        };
        if request.every {
            scale.stride = 0;
        }
        match &scale.values {
            Values::Listed(values) if values.len() > 1 => Ok(scale),
            Values::Integers { first, last } if first < last => Ok(scale),
            _ if let Some(why) = scale.installed_only.as_ref().filter(|_| is_package(prober.repro, axis)) => {
                Err(ReproError::new("axis", format!("there are not two versions of {axis} to compare: {why}")))
            }
            _ => Err(ReproError::new(
                "axis",
                format!(
                    "there are not two values of {axis} to compare; give `from` and `to`, the lower first, or `values`"
                ),
            )),
        }
    }

    /// A param with one value is searched from 1 up to it.
    fn of_param(own: &[i64], from: Option<i64>, to: Option<i64>) -> Self {
        let lowest = own.iter().copied().chain((own.len() == 1).then_some(1)).min();
        let (first, last) = (from.or(lowest).unwrap_or(1), to.or(own.iter().copied().max()).unwrap_or(1));
        let landmarks = own.iter().filter(|value| (first..=last).contains(value)).map(|value| value.abs_diff(first));
        let span = last.abs_diff(first);
        let stride = if span <= 4 * PARAM_SAMPLES { 0 } else { span / PARAM_SAMPLES };
        Self { values: Values::Integers { first, last }, landmarks: landmarks.collect(), stride, installed_only: None }
    }

    fn of_package<B: Toolchain>(
        prober: &mut Prober<B>,
        package: Product,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Self {
        let (installed, fetchable) = (prober.sweeper.installed(package), prober.sweeper.fetchable(package));
        let is_new = |release: &&String| !installed.iter().any(|version| version_matches(release, version));
        let mut values: Vec<String> =
            installed.iter().chain(fetchable.iter().flatten().filter(is_new)).cloned().collect();
        values.retain(|version| {
            let reaches = |end: &str| version_order(version) <= version_order(end) || version_matches(end, version);
            from.is_none_or(|end| version_order(version) >= version_order(end)) && to.is_none_or(reaches)
        });
        values.sort_by_key(|version| version_order(version));
        let landmarks = (0..).zip(&values).filter(|(_, it)| installed.contains(it)).map(|(index, _)| index).collect();
        Self { values: Values::Listed(values), landmarks, stride: TOOLKIT_STRIDE, installed_only: fetchable.err() }
    }

    fn of_named<B: Toolchain>(
        prober: &mut Prober<B>,
        product: Option<Product>,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Self {
        let axis = prober.request.axis.as_str();
        let key = |value: &str| if axis == "block" { vec![numbers(value).iter().product()] } else { numbers(value) };
        let library = library_of(prober.repro, axis);
        let own = prober.survey.iter().filter_map(|point| match (axis, library) {
            (_, Some(library)) => point.place.libraries.get(&library),
            ("toolkit", _) => Some(&point.place.toolkit),
            ("arch", _) => Some(&point.place.arch),
            _ => Some(&point.place.block),
        });
        let mut values: Vec<(String, bool)> = own.map(|value| (value.clone(), true)).collect();
        let mut installed_only = None;
        match axis {
            _ if let Some(product) = product => {
                // One that could not be had keeps the repro's loose spelling.
                values.retain(|(version, _)| numbers(version).len() == 3);
                values.extend(prober.sweeper.installed(product).into_iter().map(|version| (version, true)));
                match prober.sweeper.fetchable(product) {
                    Ok(mut versions) => {
                        // A bare release stands for the version of it that is at hand.
                        versions.retain(|it| values.iter().all(|(known, _)| !numbers(known).starts_with(&numbers(it))));
                        values.extend(versions.into_iter().map(|version| (version, false)));
                    }
                    Err(why) => installed_only = Some(why),
                }
            }
            "arch" => {
                let known = prober.sweeper.targets(&prober.home.place.toolkit);
                values.extend(known.into_iter().map(|number| (format!("sm_{number}"), true)));
            }
            _ => {
                values.extend(from.into_iter().chain(to).map(|shape| (shape.to_owned(), true)));
                values.extend(whole_warps(&values).into_iter().map(|threads| (threads.to_string(), true)));
            }
        }
        let reaches = |value: &str, end: &str| key(value) <= key(end) || key(value).starts_with(&key(end));
        values.retain(|(value, _)| {
            from.is_none_or(|end| key(value) >= key(end)) && to.is_none_or(|end| reaches(value, end))
        });
        values.sort_by_key(|(value, at_hand)| (key(value), value.clone(), !at_hand));
        values.dedup_by(|(a, _), (b, _)| a == b);
        let landmarks = (0..).zip(&values).filter(|(_, (_, at_hand))| *at_hand).map(|(index, _)| index).collect();
        Self {
            values: Values::Listed(values.into_iter().map(|(value, _)| value).collect()),
            landmarks,
            stride: TOOLKIT_STRIDE,
            installed_only,
        }
    }

    pub fn last(&self) -> u64 {
        match &self.values {
            Values::Listed(values) => values.len() as u64 - 1,
            Values::Integers { first, last } => last.abs_diff(*first),
        }
    }

    pub fn value(&self, index: u64) -> String {
        match &self.values {
            Values::Listed(values) => values[index as usize].clone(),
            Values::Integers { first, .. } => first.wrapping_add_unsigned(index).to_string(),
        }
    }
}

/// The multiples of a warp between the smallest and the largest of some shapes, if all have one dimension.
/// A lone shape is set among all that a card takes.
fn whole_warps(shapes: &[(String, bool)]) -> Vec<i64> {
    let sizes: Option<Vec<i64>> = shapes.iter().map(|(shape, _)| shape.parse().ok()).collect();
    let sizes = sizes.unwrap_or_default();
    let Some((&low, &high)) = sizes.iter().min().zip(sizes.iter().max()) else { return Vec::new() };
    (1..=32).map(|warps| warps * WARP).filter(|size| low == high || (low..=high).contains(size)).collect()
}
