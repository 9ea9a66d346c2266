# frozen_string_literal: true

require 'json'
require 'scientist'
require 'sqlite3'

# Counts mismatches in memory, and writes them to SQLite a batch at a time.
class Publisher
  BATCH = 10_000
  UPSERT = 'INSERT INTO divergences VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count'

  def initialize(path)
    @database = SQLite3::Database.new(path)
    @database.execute_batch(<<~SQL)
      PRAGMA journal_mode = WAL;
      PRAGMA synchronous = NORMAL;
      CREATE TABLE divergences (binding, surface, old, new, count, PRIMARY KEY (binding, surface, old, new));
    SQL
    @upsert = @database.prepare(UPSERT)
    @counts = Hash.new(0)
  end

  def add(key)
    @counts[key] += 1
    flush if @counts.size >= BATCH
  end

  def flush
    @database.transaction { @counts.each { |key, count| @upsert.execute(*key, count) } }
    @counts.clear
  end
end

# Scientist's side of the record benchmark.
class Experiment
  include Scientist::Experiment

  attr_reader :name

  def initialize(name, subject, publisher)
    @name = name
    @subject = subject
    @publisher = publisher
  end

  def enabled?
    true
  end

  def publish(result)
    return if result.matched?

    @publisher.add([@subject, name, result.control.value.to_json, result.candidates.first.value.to_json])
  end
end

publisher = Publisher.new(ARGV.fetch(1))
File.foreach(ARGV.fetch(0)) do |line|
  pair = JSON.parse(line)
  experiment = Experiment.new(pair['surface'], pair['binding'], publisher)
  experiment.use { pair['old'] }
  experiment.try { pair['new'] }
  experiment.run
end
publisher.flush
