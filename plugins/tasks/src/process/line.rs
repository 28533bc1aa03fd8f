//! A line of arguments, as a program of Windows would take it apart.

use std::process::Command;

/// There the program gets the line as it is.
#[cfg(windows)]
pub fn add(command: &mut Command, line: &str) {
    std::os::windows::process::CommandExt::raw_arg(command, line);
}

#[cfg(not(windows))]
pub fn add(command: &mut Command, line: &str) {
    let arguments = split(line);
    command.args(
        arguments
            .iter()
            .map(|it| feedmill_plugin_api::names::path_from_text(it)),
    );
}

/// Backslashes are special only before a quote, where each two are one, and one more escapes it.
#[cfg(not(windows))]
fn split(line: &str) -> Vec<String> {
    let (mut done, mut open) = (Vec::new(), None::<String>);
    let (mut letters, mut quoted, mut backslashes) = (line.chars().peekable(), false, 0);
    while let Some(letter) = letters.next() {
        match letter {
            ' ' | '\t' if !quoted => done.extend(open.take()),
            '"' => {
                let argument = open.get_or_insert_default();
                argument.truncate(argument.len() - usize::div_ceil(backslashes, 2));
                match backslashes % 2 == 1 || (quoted && letters.next_if_eq(&'"').is_some()) {
                    true => argument.push('"'),
                    false => quoted = !quoted,
                }
            }
            _ => open.get_or_insert_default().push(letter),
        }
        backslashes = if letter == '\\' { backslashes + 1 } else { 0 };
    }
    done.extend(open);
    done
}

#[cfg(all(test, not(windows)))]
mod tests {
    #[test]
    fn quotes_and_backslashes_follow_the_rules_of_windows() {
        for (line, arguments) in [
            (r#" -o"a b"  C:\in\ "" "#, &["-oa b", r"C:\in\", ""][..]),
            (r#"a\"b "c\\" d"#, &[r#"a"b"#, r"c\", "d"]),
            (r#""x ""y"" z" \\\""#, &[r#"x "y" z"#, r#"\""#]),
        ] {
            assert_eq!(super::split(line), arguments, "{line}");
        }
    }
}
