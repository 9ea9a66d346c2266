# Reads the logs of all runs as one, with the team's waivers, and puts the report on the job's page.
name: Readiness
on:
  schedule:
    - cron: "47 6 * * *"
  workflow_dispatch:
permissions:
  actions: read
  contents: read
defaults:
  run:
    shell: bash
jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install assess
        run: cargo install --locked --git https://example.com/your-copy-of-assess.git
      - name: Download the logs
        env:
          GH_TOKEN: ${{ github.token }}
        # A failed download fails the job, since that log may hold the one divergence. Forks' logs are left out.
        run: |
          mkdir -p "$RUNNER_TEMP/logs"
          gh api --paginate "repos/$GITHUB_REPOSITORY/actions/artifacts?per_page=100" --jq '
            .artifacts[]
            | select((.name | startswith("assess-log-")) and (.expired | not))
            | select(.workflow_run.head_repository_id == .workflow_run.repository_id)
            | .id' |
            while read -r id; do
              gh api "repos/$GITHUB_REPOSITORY/actions/artifacts/$id/zip" >"$RUNNER_TEMP/log.zip"
              unzip -qo "$RUNNER_TEMP/log.zip" -d "$RUNNER_TEMP/logs/$id"
            done
      - name: Find the logs with open divergences
        run: |
          rulings=()
          if [ -f ci/waivers.db ]; then
            cp ci/waivers.db "$RUNNER_TEMP/logs"
            rulings=(--db "$RUNNER_TEMP/logs/waivers.db")
          fi
          mkdir "$RUNNER_TEMP/open"
          find "$RUNNER_TEMP/logs" -name assess.db | while read -r log; do
            open=$(assess divergences "${rulings[@]}" --db "$log" --status open --json | jq length)
            if [ "$open" != 0 ]; then cp -r "${log%/*}" "$RUNNER_TEMP/open"; fi
          done
      # Artifacts expire, and a divergence must stay until it is resolved or waived.
      - name: Keep them
        uses: actions/upload-artifact@v4
        with:
          name: assess-log-open-${{ github.run_id }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/open
          if-no-files-found: ignore
          retention-days: 30
      - name: Report
        run: |
          assess readiness --db "$RUNNER_TEMP/logs" --surface run --format markdown >>"$GITHUB_STEP_SUMMARY"
