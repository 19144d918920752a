-- 20,000 made-up codes. Three in five were last confirmed more than 90 days ago.
insert into postal_codes (zip_code, city, confirmed_at)
select to_char(n, 'FM00000'), 'Town ' || n, now() - n % 5 * interval '50 days'
from generate_series(1, 20000) n;
