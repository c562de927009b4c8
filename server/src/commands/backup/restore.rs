//! Replaces a site's tables with those of a backup, in one transaction.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, ensure};

use super::{
    programs::{self, Programs},
    schema_flags,
};
use crate::{
    commands::output,
    database::{Database, DatabaseArgs},
    serve::local,
};

const EMPTY_SCHEMAS: &str = include_str!("empty_schemas.sql");

#[derive(clap::Args)]
#[command(after_help = "Stop the site's servers first.\n\nExample:\n  onceward restore shop.dump")]
pub struct Args {
    /// A file that `onceward backup` wrote
    file: PathBuf,

    /// Discard the data that the database has
    #[arg(long, env = "ONCEWARD_RESTORE_OVERWRITE")]
    overwrite: bool,

    #[command(flatten)]
    database: DatabaseArgs,
}

pub async fn run(Args { file, overwrite, database }: Args) -> anyhow::Result<()> {
    let name = file.display();
    File::open(&file).with_context(|| format!("cannot read {name}"))?;
    let database = database.create_or_open().await?;
    eprintln!("Using {database}");
    let programs = Programs::find(&database, database.connect().await?).await?;

    check_contents(&programs, &database, &file)?;
    load(&programs, &database, &file, overwrite).context("nothing was restored")?;
    let finish = async {
        let mut connection = database.connect_migrated().await?;
        local::renew_token(&database, &mut connection).await
    };
    finish.await.context("the backup has been restored, but could not be made ready to serve")?;
    Ok(output::print(format!("Restored {name}"))?)
}

/// Functions name their schemas in their bodies, so a backup fits only the site that it came from.
fn check_contents(programs: &Programs, database: &Database, file: &Path) -> anyhow::Result<()> {
    let name = file.display();
    let list = programs::run(programs.command("pg_restore").args(["--list", "--"]).arg(file));
    let list = list.with_context(|| format!("cannot read {name} as a backup"))?;
    let list = String::from_utf8_lossy(&list);
    // Such a line is `3401; 0 16390 TABLE DATA onceward clients postgres`.
    let found =
        list.lines().filter_map(|line| line.split_once(" TABLE DATA ")?.1.split(' ').next());
    let (found, needed) = (BTreeSet::from_iter(found), database.site.schemas());
    ensure!(
        needed.iter().all(|schema| found.contains(schema.as_str())),
        "{name} is not a backup of this site, whose schemas are {needed:?}: it has {found:?}. \
         A backup is restored under the site name that it was taken with"
    );
    Ok(())
}

/// `pg_restore` writes SQL, and `psql` runs it. COMMIT is sent only once all of it has been written,
/// so the transaction is rolled back whichever process fails or is killed.
fn load(
    programs: &Programs,
    database: &Database,
    file: &Path,
    overwrite: bool,
) -> anyhow::Result<()> {
    let (script, mut writer) = io::pipe()?;
    let psql = (programs.command("psql"))
        .args(["--no-psqlrc", "--no-password", "--quiet"])
        .args(["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"])
        .arg(format!("--set=schemas={{{}}}", database.site.schemas().join(",")))
        .arg(format!("--set=overwrite={overwrite}"))
        .stdin(script)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run psql")?;

    let mut write_script = || {
        writeln!(writer, "BEGIN ISOLATION LEVEL READ COMMITTED;\n{EMPTY_SCHEMAS}")?;
        let mut restore = programs.command("pg_restore");
        // The backup's roles may not exist here.
        restore.args(["--no-owner", "--no-privileges", "--no-tablespaces", "--file=-"]);
        restore.args(["--no-publications", "--no-subscriptions"]).args(schema_flags(database));
        programs::run(restore.arg("--").arg(file).stdout(writer.try_clone()?))?;
        anyhow::Ok(writeln!(writer, "COMMIT;")?)
    };
    let written = write_script();
    drop(writer);
    // Report the cause. If psql failed first, pg_restore only sees a broken pipe. If pg_restore
    // failed first, psql may only see a row that was cut short.
    match (programs::outcome(psql.wait_with_output()?), written) {
        (Err(loading), Err(reading)) if reading.to_string().starts_with("pg_restore") => {
            Err(loading.context(reading))
        }
        (loaded, written) => loaded.and(written),
    }
}
