# A job under a shadow. Each run has a log of its own, so runs may overlap.
name: Refresh prices
on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  refresh:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install assess
        run: cargo install --locked --git https://example.com/your-copy-of-assess.git
      - name: Refresh prices
        env:
          ASSESS_TRUSTED_KEYS: ${{ vars.ASSESS_TRUSTED_KEYS }}
        run: assess run --shadow --manifest task.json --db "$RUNNER_TEMP/assess.db" -- ./refresh-prices.sh
      - name: Keep the log
        if: always()
        continue-on-error: true
        uses: actions/upload-artifact@v4
        with:
          name: assess-log-${{ github.run_id }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/assess.db*
          retention-days: 30
