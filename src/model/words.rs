//! Enums that people type as single words.

use clap::ValueEnum;

/// An enum that is written in lowercase, in files and on the command line.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$mark:meta])* $word:ident),* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, clap::ValueEnum)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($(#[$mark])* $word),* }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&format!("{self:?}").to_lowercase())
            }
        }
    };
}
pub(crate) use words;

/// One of an enum's names, in any letter case.
pub fn word<T: ValueEnum>(typed: &str) -> Result<T, String> {
    T::from_str(typed.trim(), true).map_err(|_| {
        let names = T::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
        format!("“{typed}” is not one of: {}", names.collect::<Vec<_>>().join(", "))
    })
}
