<?php

// Usage: AUTOLOADER SCENARIO ADDRESS... The PHP half of conformance/tests/interop.rs.
// GlobalData's client has no get() or set(), and a property's name could not be an integer key.

declare(strict_types=1);

require __DIR__ . '/stock-client.php';

// An enum is a syntax error before PHP 8.1.
PHP_VERSION_ID >= 80100 && eval("enum Suit: string { case Hearts = 'H'; }");

class Account
{
    private int $id = 7;
}

final class User extends Account
{
    public array $scores = [3 => 1.0E-5, 10 => INF];
    protected string $name = 'Zoë';
    private ?User $manager = null;

    public function managedBy(User $manager): self
    {
        $this->manager = $manager;
        return $this;
    }
}

/**
 * @param mixed $expected
 * @param mixed $actual
 */
function expect($expected, $actual, string $what): void
{
    if (serialize($expected) !== serialize($actual)) {
        $shown = [substr(serialize($expected), 0, 300), substr(serialize($actual), 0, 300)];
        throw new RuntimeException("$what: expected $shown[0], got $shown[1]");
    }
}

/** @return array<string, mixed> Values that every server returns as they were stored. */
function samples(): array
{
    $user = new User();
    $shared = [1, 2];
    return [
        'scalars' => [true, false, null, PHP_INT_MIN, 0.1, -0.0, 1e17, NAN, '', "\0\xff\";"],
        'refusal' => 'bad request',
        'user' => (new User())->managedBy($user),
        'twice' => [$user, $user],
        'cycle' => ($boss = new User())->managedBy($boss),
        'references' => [&$shared, &$shared],
        'date' => new DateTimeImmutable('2020-02-29 12:00 UTC'),
        'large' => str_repeat('0123456789', 300_000),
    ];
}

/** @return list<int|string> */
function shardedKeys(): array
{
    $keys = ['', '05', 'ключ', PHP_INT_MAX, PHP_INT_MIN];
    foreach (range(0, 19) as $n) {
        array_push($keys, "key:$n", $n - 10, "\0\xff" . chr($n));
    }
    return $keys;
}

function commands(object $client): void
{
    expect(null, $client->__get('k'), 'get of a missing key');
    expect(false, $client->increment('k'), 'increment of a missing key');
    expect([true, false], [$client->add('k', '41'), $client->add('k', 0)], 'add');
    expect([42, 42.5], [$client->increment('k'), $client->increment('k', 0.5)], 'increment');
    expect([false, true], [$client->cas('k', 42, 1), $client->cas('k', 42.5, 1)], 'cas');
    $client->magic = 10;
    expect([true, 10], [isset($client->magic), $client->magic], 'a property');
    unset($client->magic);
    expect(false, isset($client->magic), 'an unset property');
    foreach (samples() + (class_exists('Suit') ? ['enum' => [Suit::Hearts, Suit::Hearts]] : []) as $key => $value) {
        $client->__set($key, $value);
        expect(true, $client->cas($key, $client->__get($key), $value), "cas $key");
        expect($value, $client->__get($key), "get $key");
    }
}

function writeSamples(object $client): void
{
    foreach (samples() as $key => $value) {
        $client->__set($key, $value);
    }
    $client->__set('names', array_keys(samples()));
}

function checkCopies(object $client): void
{
    foreach (samples() as $key => $value) {
        expect($value, $client->__get("copy:$key"), "the copy of $key");
    }
    $typed = ['id' => 7, 'scores' => [3 => 1.0E-5, 10 => INF], 'name' => 'Zoë', 'manager' => null];
    expect(true, $client->cas('typed', $typed, 'seen'), 'cas on what Rust wrote');
}

function writeKeys(object $client): void
{
    foreach (shardedKeys() as $index => $key) {
        $client->__set($key, $index);
    }
    $client->__set('keys', shardedKeys());
}

function checkKeys(object $client): void
{
    foreach (shardedKeys() as $index => $key) {
        expect($index + 1000, $client->__get($key), 'key ' . bin2hex((string) $key));
    }
}

$argv[2](stockClient($argv[1], array_slice($argv, 3)));
