//! How likely a split of diverging and agreeing bindings is by luck alone.

/// How many of the diverging and of the agreeing bindings have something.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    pub diverging: usize,
    pub of_diverging: usize,
    pub agreeing: usize,
    pub of_agreeing: usize,
}

impl Split {
    /// Fisher's exact test, one-sided: the logarithm of the chance that this many or more would be diverging ones.
    /// It is 0 if they are no more than is to be expected.
    pub fn ln_chance(self) -> f64 {
        let Self { diverging, of_diverging, agreeing, of_agreeing } = self;
        if diverging * of_agreeing <= agreeing * of_diverging {
            return 0.0;
        }
        let exactly = ln_choose(of_diverging, diverging) + ln_choose(of_agreeing, agreeing)
            - ln_choose(of_diverging + of_agreeing, diverging + agreeing);
        let mut term = 1.0;
        let mut sum = 1.0;
        for moved in 0..agreeing.min(of_diverging - diverging) {
            term *= ((of_diverging - diverging - moved) * (agreeing - moved)) as f64
                / ((diverging + moved + 1) * (of_agreeing - agreeing + moved + 1)) as f64;
            sum += term;
            if term < 1e-6 {
                break;
            }
        }
        exactly + f64::ln(sum)
    }

    /// Whether the two shares are far enough apart to matter, however sure the difference is.
    pub fn stands_out(self) -> bool {
        let diverging = self.diverging as f64 / self.of_diverging.max(1) as f64;
        let agreeing = self.agreeing as f64 / self.of_agreeing.max(1) as f64;
        self.diverging > 0 && (diverging >= 3.0 * agreeing || diverging >= agreeing + 0.3)
    }

    /// Higher is better. A counterexample weighs as much as three examples.
    pub fn gain(self) -> i64 {
        self.diverging as i64 - 3 * self.agreeing as i64
    }
}

fn ln_choose(all: usize, some: usize) -> f64 {
    ln_factorial(all) - ln_factorial(some) - ln_factorial(all - some)
}

/// By Stirling's series.
fn ln_factorial(number: usize) -> f64 {
    if number < 2 {
        return 0.0;
    }
    let n = number as f64;
    n * n.ln() - n + 0.5 * (std::f64::consts::TAU * n).ln() + 1.0 / (12.0 * n) - 1.0 / (360.0 * n.powi(3))
}

#[cfg(test)]
mod tests {
    use super::Split;

    #[test]
    fn the_chances_are_those_of_the_hypergeometric_distribution() {
        for ([diverging, of_diverging, agreeing, of_agreeing], expected) in [
            ([4, 4, 0, 4], 1.0 / 70.0),
            ([3, 4, 1, 4], 17.0 / 70.0),
            ([1, 1, 0, 299], 1.0 / 300.0),
            ([7, 8, 9, 13], 7007.0 / 20_349.0),
        ] {
            let chance = Split { diverging, of_diverging, agreeing, of_agreeing }.ln_chance().exp();
            assert!((chance / expected - 1.0).abs() < 1e-3, "{chance} is not {expected}");
        }
    }
}
